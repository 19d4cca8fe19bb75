// A virtual GPU's way to its Device. It turns failures into exceptions, remembers those that CUDA
// makes permanent, lets the state lock go while it waits, and encodes the call table's rows.
#pragma once

#include <cstring>
#include <map>

#include "client/core/device.h"
#include "client/gpu/state_lock.h"
#include "common/calls/call.h"
#include "common/protocol/addresses.h"

namespace dscuda::client {

class Link {
 public:
  Link(StateLock& lock, std::shared_ptr<Device> device) : lock_(lock), device_(std::move(device)) {}

  // Throws the sticky error, if there is one.
  void check_health() const;
  bool healthy() const { return !sticky_ && !device_->loss(); }

  // No round trip. These keep the lock, so commands stay in the order of the calls.
  void post(Command& command, Bytes data = {});
  void start(Command& command, std::shared_ptr<Completion> completion);
  void release(ObjectId id) noexcept;

  // These may let the lock go.
  void post_large(Command& command, Bytes data);
  void wait(Completion& completion);
  std::vector<std::byte> ask(Command& command, Bytes data = {});

  // Gives CUDA_SUCCESS or CUDA_ERROR_NOT_READY, and throws any other status.
  CUresult ask(Command& command, const std::shared_ptr<Completion>& completion, Bytes data = {});

  template <class T>
  T ask_for(Command& command) {
    T value{};
    const auto completion = std::make_shared<Completion>();
    completion->destination = std::as_writable_bytes(std::span(&value, 1));
    ask(command, completion);
    return value;
  }

  // Arguments are as in cuda.h, but ObjectIds stand for handles and DevicePtrs for addresses.
  template <class Call, calls::Mode kMode = Call::kMode, class... Arguments>
  void forward(Arguments... arguments) {
    forward_each<Call>(kMode, std::tuple(arguments...), std::index_sequence_for<Arguments...>());
  }

  void close();

 private:
  struct Encoded {
    protocol::Frame arguments;
    std::vector<MutableBytes> outputs;
  };

  template <class Role, class Type, class Given, class All>
  static void encode(Role, Encoded& call, Given given, const All&) {
    if constexpr (std::is_same_v<Role, calls::Value>) {
      call.arguments.append(bytes_of(static_cast<Type>(given)));
    } else if constexpr (std::is_same_v<Role, calls::In>) {
      require(given != nullptr);
      call.arguments.append(bytes_of(*given));
    } else if constexpr (std::is_same_v<Role, calls::Out>) {
      static_assert(std::is_same_v<Given, Type>);
      require(given != nullptr);
      call.outputs.push_back(std::as_writable_bytes(std::span(given, 1)));
    } else {
      static_assert(
          std::is_same_v<
              Given, std::conditional_t<std::is_same_v<Role, calls::DeviceAddress>, DevicePtr, ObjectId>>);
      call.arguments.append(bytes_of(given));
    }
  }

  template <class Role, class Type, std::size_t kLength, class Element, class All>
  static void encode(calls::InArray<kLength>, Encoded& call, Element* given, const All& all) {
    require(given != nullptr);
    call.arguments.append(std::as_bytes(std::span(given, std::get<kLength>(all))));
  }

  template <class Call, class All, std::size_t... kAt>
  void forward_each(calls::Mode mode, [[maybe_unused]] const All& all, std::index_sequence<kAt...>) {
    static_assert(sizeof...(kAt) == std::tuple_size_v<typename Call::Roles>);
    Encoded call;
    (encode<std::tuple_element_t<kAt, typename Call::Roles>, std::tuple_element_t<kAt, typename Call::Types>>(
         std::tuple_element_t<kAt, typename Call::Roles>{}, call, std::get<kAt>(all), all),
     ...);
    // Cached answers depend on settings, and the calls that change settings are the blocking ones.
    if (Call::kMode == calls::Mode::blocking && Call::kEffect == calls::Effect::changes) answers_.clear();
    send_call(Call::kId, mode, call);
  }

  void send_call(std::uint32_t id, calls::Mode mode, const Encoded& call);
  CUresult outcome(const Completion& completion);

  StateLock& lock_;
  std::shared_ptr<Device> device_;  // Null once closed.
  std::optional<CudaError> sticky_;
  std::map<std::pair<std::uint32_t, std::vector<std::byte>>, std::vector<std::byte>> answers_;
};

// Keeps an object on the server for as long as it lives.
class Lease {
 public:
  Lease(std::shared_ptr<Link> link, ObjectId id) : link_(std::move(link)), id_(id) {}
  Lease(const Lease&) = delete;
  ~Lease() { link_->release(id_); }

  ObjectId id() const { return id_; }

 private:
  std::shared_ptr<Link> link_;
  ObjectId id_;
};

}  // namespace dscuda::client
