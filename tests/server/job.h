// A bare client: it sends one command at a time and waits for the reply.
#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <map>

#include "common/calls/call.h"
#include "common/peer/state_source.h"
#include "common/protocol/addresses.h"
#include "common/protocol/box.h"
#include "common/protocol/message.h"
#include "common/protocol/stripes.h"
#include "common/schema/command.capnp.h"
#include "tests/support/test_daemon.h"

namespace dscuda::test {

using Data = std::vector<std::byte>;
using Command = wire::Command::Builder;

constexpr std::uint64_t kBase = protocol::gpu_window(0);
constexpr std::size_t kPage = protocol::kPageBytes;

Data random_data(std::size_t size, unsigned seed);
Data sample_image(const std::string& name = "sample");

// The chunks' bytes, each at its place in its region.
using Regions = std::map<std::uint64_t, Data>;
Regions read_regions(peer::StateSource& source, peer::View view, std::span<const digest::ChunkDigest> chunks);

struct Result {
  CUresult status = CUDA_SUCCESS;
  std::string message;
  Data data;

  // Throws if the command failed.
  const Data& value() const;

  template <class T>
  std::vector<T> as() const {
    std::vector<T> values(value().size() / sizeof(T));
    std::copy_n(data.data(), values.size() * sizeof(T), reinterpret_cast<std::byte*>(values.data()));
    return values;
  }
  std::uint64_t word() const { return as<std::uint64_t>().at(0); }
};

void set_one_thread(wire::Launch::Builder launch, std::uint64_t function,
                    const std::vector<std::uint64_t>& arguments);

// Methods that give no Result throw when their command fails.
class Job {
 public:
  using Fill = std::function<void(Command)>;
  static constexpr unsigned kStripes = 2;

  explicit Job(const TestDaemon& daemon, unsigned gpu = 0);
  explicit Job(const std::function<Lane(unsigned)>& open_lane);

  Result ask(const Fill& fill, Bytes data = {});
  void post(const Fill& fill, Bytes data = {});  // Wants no reply.
  Lane& main_lane() { return main_; }
  PeerAccess peer_access() const { return ticket_->peer_access(); }  // Of a daemon's job.

  template <class Call>
  Result call(std::initializer_list<Bytes> arguments) {
    protocol::Frame padded;
    for (const Bytes argument : arguments) padded.append(argument);
    return ask([&](Command command) {
      command.initCall().setId(Call::kId);
      command.getCall().setArguments(protocol::as_data(padded.bytes()));
    });
  }

  void track(unsigned replica = 0, bool light = false);
  void release(std::uint64_t id);
  Result synchronize();
  Result map(std::uint64_t id, std::uint64_t address, std::size_t bytes, std::uint64_t memory = 0);
  void create_memory(std::uint64_t id, std::size_t bytes);
  void add_mirror(std::uint64_t id, std::uint64_t address, std::size_t bytes);
  Result collect(bool digest_only = false);

  // With `array`, the address is ignored.
  Result upload(std::uint64_t address, Bytes data, std::uint64_t array = 0, std::size_t rows = 1);
  Result download(std::uint64_t address, Extent extent, bool digest_only = false, std::uint64_t array = 0);

  // Gives ModuleInfo.hiddenState.
  std::string load(std::uint64_t id, Bytes image);
  std::uint64_t find_variable(std::uint64_t id, std::uint64_t module, const char* name);
  void find_function(std::uint64_t id, std::uint64_t module, const char* name);
  Result launch(std::uint64_t function, const std::vector<std::uint64_t>& arguments = {});

  std::uint64_t digest(const std::vector<std::uint64_t>& except = {});
  Result chunks();
  Result save(unsigned slot = 0);
  Result restore(unsigned slot = 0);
  Result self_test(unsigned launches);

  std::string printed;
  std::string complaints;

 private:
  explicit Job(const std::shared_ptr<JobTicket>& ticket);

  void send(const Fill& fill, Bytes data, bool reply_wanted);

  std::shared_ptr<JobTicket> ticket_;
  Lane main_;
  Lane pulse_;
  protocol::Stripes up_;
  protocol::Stripes down_;
  std::uint64_t sequence_ = 0;
};

}  // namespace dscuda::test
