// Gives a fresh server the objects in a log, and keeps it up with that log while the job goes on.
#pragma once

#include "client/recovery/object_log.h"

namespace dscuda::client {

// Graphs that a fresh server could not build, because their memory was not mapped. The program may map some
// there again, so each is built when it is next launched.
class UnbuiltGraphs {
 public:
  void add(std::shared_ptr<const ObjectLog::Record> graph) {
    graphs_[graph->names.created] = std::move(graph);
  }

  // For each command, before the server gets it.
  void build_for(Command& command, Device& server) {
    if (!graphs_.empty() && command->isCall()) build_those_in(command, server);
  }

 private:
  void build_those_in(Command& command, Device& server);

  std::map<ObjectId, std::shared_ptr<const ObjectLog::Record>> graphs_;
};

class Rebuild {
 public:
  explicit Rebuild(Device& device) : device_(device) {}

  // Throws a CudaError that says what the server could not make.
  void catch_up(ObjectLog::Entries entries);

  const UnbuiltGraphs& unbuilt() const { return unbuilt_; }

 private:
  using Record = ObjectLog::Record;

  void send(const std::shared_ptr<const Record>& record);
  void release(const Record& record);
  void await_sent();

  Device& device_;
  ObjectLog::Entries built_;
  UnbuiltGraphs unbuilt_;
  std::vector<std::pair<std::shared_ptr<const Record>, std::shared_ptr<Completion>>> sent_;
};

// Why a server failed a command that another had carried out, as a clause about that server.
CudaError refusal_of(wire::Command::Reader command, const Completion& outcome);

// One round trip. Throws that refusal.
std::vector<std::byte> demand(Device& device, Command& command, Bytes data = {});

}  // namespace dscuda::client
