// Gives a fresh server the objects in a log, and keeps it up with that log while the job goes on.
#pragma once

#include "client/recovery/object_log.h"

namespace dscuda::client {

class Rebuild {
 public:
  explicit Rebuild(Device& device) : device_(device) {}

  // Throws a CudaError that says what the server could not make.
  void catch_up(ObjectLog::Entries entries);

 private:
  using Record = ObjectLog::Record;

  void send(const Record& record);
  void release(const Record& record);
  void await_sent();

  Device& device_;
  ObjectLog::Entries built_;
  std::vector<std::pair<const Record*, std::shared_ptr<Completion>>> sent_;
};

// Why a server failed a command that another had carried out, as a clause about that server.
CudaError refusal_of(wire::Command::Reader command, const Completion& outcome);

// One round trip. Throws that refusal.
std::vector<std::byte> demand(Device& device, Command& command, Bytes data = {});

}  // namespace dscuda::client
