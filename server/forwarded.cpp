#include "server/forwarded.h"

#include <cstring>

#include "common/protocol/message.h"
#include "server/answer.h"
#include "server/resources.h"

namespace dscuda::server {
namespace {

using namespace calls;

struct CallState {
  const Driver& cu;
  CUdevice gpu;
  Objects& objects;
  const Memory& memory;
  Bytes arguments;
  std::vector<std::uint64_t> values;  // By position, for arrays whose length is an earlier argument.
  std::shared_ptr<void> last_handle;
  std::vector<std::byte> outputs;

  Bytes take(std::size_t bytes) {
    require(round_up(bytes, 8) <= arguments.size());
    return protocol::take_data(arguments, bytes);
  }

  template <class T>
  T take() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
};

// One argument: read from the wire, given to the driver, and finished once the call has succeeded.
template <class Role, class T>
struct Argument;

template <class T>
struct ByValue {
  T value;
  T get() { return value; }
  void finish(CallState&) {}
};

template <class T>
struct Argument<Value, T> : ByValue<T> {
  static_assert(!std::is_pointer_v<T>, "a number from the wire must not become a pointer");
  Argument(CallState& call, std::size_t position) : ByValue<T>{call.take<T>()} {
    call.values.resize(position + 1);
    call.values[position] = static_cast<std::uint64_t>(this->value);
  }
};

template <class T>
struct Argument<DeviceAddress, T> : ByValue<T> {
  Argument(CallState& call, std::size_t) {
    const CUdeviceptr address = call.memory.resolve(call.take<DevicePtr>(), 1);
    std::memcpy(&this->value, &address, sizeof address);
  }
};

template <Kind kKind, class T>
struct Argument<Handle<kKind>, T> : ByValue<T> {
  Argument(CallState& call, std::size_t) {
    const auto id = call.take<ObjectId>();
    this->value = call.objects.get<T>(id, kKind);
    if (this->value) call.last_handle = call.objects.share(id, kKind);
  }
};

template <>
struct Argument<Handle<Kind::gpu>, CUdevice> : ByValue<CUdevice> {
  Argument(CallState& call, std::size_t) : ByValue{call.gpu} { call.take<ObjectId>(); }
};

template <class T>
struct Argument<In, const T*> {
  Argument(CallState& call, std::size_t) : value(call.take<T>()) {}
  const T* get() { return &value; }
  void finish(CallState&) {}
  T value;
};

template <std::size_t kLength, class T>
struct Argument<InArray<kLength>, const T*> {
  Argument(CallState& call, std::size_t) {
    require(call.values.at(kLength) <= call.arguments.size());
    const Bytes given = call.take(call.values[kLength] * sizeof(T));
    values.resize(call.values[kLength]);
    std::copy(given.begin(), given.end(), reinterpret_cast<std::byte*>(values.data()));
  }
  const T* get() { return values.data(); }
  void finish(CallState&) {}
  std::vector<T> values;
};

template <class T>
struct Argument<Out, T*> {
  Argument(CallState&, std::size_t) {}
  T* get() { return &value; }
  void finish(CallState& call) {
    const Bytes bytes = bytes_of(value);
    call.outputs.insert(call.outputs.end(), bytes.begin(), bytes.end());
  }
  T value{};
};

auto adopt(const Driver& cu, CUstream stream) { return own(stream, cu.cuStreamDestroy); }
auto adopt(const Driver& cu, CUevent event) { return own(event, cu.cuEventDestroy); }
auto adopt(const Driver& cu, CUarray array) { return own(array, cu.cuArrayDestroy); }
auto adopt(const Driver& cu, CUmipmappedArray mipmap) { return own(mipmap, cu.cuMipmappedArrayDestroy); }

template <Kind kKind, class T>
struct Argument<New<kKind>, T*> {
  Argument(CallState& call, std::size_t) : id(call.take<ObjectId>()) {}
  T* get() { return &handle; }
  void finish(CallState& call) {
    if constexpr (kKind == Kind::array_level) {
      call.objects.add(id, Kind::array, std::shared_ptr<void>(call.last_handle, handle));
    } else {
      call.objects.add(id, kKind, adopt(call.cu, handle));
    }
  }
  ObjectId id;
  T handle = nullptr;
};

template <class Call, class Function, std::size_t... kAt>
void run(CallState& call, Function function, std::index_sequence<kAt...>) {
  // Braces make the arguments be read in order.
  std::tuple arguments{Argument<std::tuple_element_t<kAt, typename Call::Roles>,
                                std::tuple_element_t<kAt, typename Call::Types>>(call, kAt)...};
  require(call.arguments.empty());
  check(std::apply([&](auto&... each) { return function(each.get()...); }, arguments));
  std::apply([&](auto&... each) { (each.finish(call), ...); }, arguments);
}

}  // namespace

std::vector<std::byte> run_forwarded(const Backend& backend, Objects& objects, const Memory& memory,
                                     wire::Call::Reader call, EventTimes* times) {
  const Driver& cu = backend.driver();
  CallState state{cu, backend.device(), objects, memory, protocol::as_bytes(call.getArguments())};
  if (times && call.getId() == calls::cuEventElapsedTime::kId) {
    const auto start = state.take<ObjectId>();
    const auto end = state.take<ObjectId>();
    require(state.arguments.empty());
    return answer_of(times->elapsed(start, end));
  }
  switch (call.getId()) {
#define DSCUDA_FORWARDED(name, id, ...)                                                                  \
  case id:                                                                                               \
    run<calls::name>(state, cu.name, std::make_index_sequence<std::tuple_size_v<calls::name::Roles>>()); \
    break;
#include "common/calls/forwarded.inc"
    default:
      throw CudaError(CUDA_ERROR_NOT_SUPPORTED, "the server does not know this call. Update dscudad");
  }
  if (times && call.getId() == calls::cuEventRecord::kId) {
    state.arguments = protocol::as_bytes(call.getArguments());
    times->forget(state.take<ObjectId>());
  }
  return std::move(state.outputs);
}

}  // namespace dscuda::server
