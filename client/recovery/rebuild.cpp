#include "client/recovery/rebuild.h"

#include <fmt/core.h>

#include <set>

#include "common/calls/command_traits.h"

namespace dscuda::client {

CudaError refusal_of(wire::Command::Reader command, const Completion& outcome) {
  const auto clause = [&]() -> std::string {
    if (outcome.status == CUDA_ERROR_DEVICE_UNAVAILABLE) return "its server was lost";
    if (outcome.status == CUDA_ERROR_OUT_OF_MEMORY) return "it has too little free memory";
    if (outcome.status == CUDA_ERROR_NO_BINARY_FOR_GPU) return "the program has no code for its architecture";
    if (!outcome.message.empty()) return outcome.message;
    return fmt::format("{} failed with CUDA error {}", calls::traits_of(command).name,
                       static_cast<int>(outcome.status));
  };
  return CudaError(outcome.status, clause());
}

std::vector<std::byte> demand(Device& device, Command& command, Bytes data) {
  const auto completion = std::make_shared<Completion>();
  device.call(command, data, completion);
  if (completion->status != CUDA_SUCCESS) throw refusal_of(command.root(), *completion);
  return std::move(completion->answer);
}

void UnbuiltGraphs::build_those_in(Command& command, Device& server) {
  for (const ObjectId id : names_in(command.root()).used) {
    if (const auto graph = graphs_.extract(id))
      server.submit(*revive(graph.mapped()->command.bytes()), {}, nullptr);
  }
}

void Rebuild::catch_up(ObjectLog::Entries entries) {
  // What has gone makes room for what is new, at the same addresses or with the same handles.
  for (auto each = built_.rbegin(); each != built_.rend(); ++each) {
    if (!each->second.released && !entries.contains(each->first)) release(*each->second.record);
  }
  // A view or a graph may be older than the memory that is now at its addresses.
  for (const auto& [serial, entry] : entries) {
    if (entry.record->is_memory && !built_.contains(serial)) send(entry.record);
  }
  std::set<ObjectId> unsettled;
  for (const auto& [serial, entry] : entries) {
    if (entry.record->is_memory || built_.contains(serial)) continue;
    for (const auto& setting : entry.record->settings_then) {
      send(setting);
      unsettled.insert(setting->names.used.front());
    }
    send(entry.record);
  }
  for (const auto& [serial, entry] : entries) {
    const Names& names = entry.record->names;
    if (names.created == ObjectId::none && !names.used.empty() && unsettled.contains(names.used.front()))
      send(entry.record);
  }
  for (const auto& [serial, entry] : entries) {
    const auto before = built_.find(serial);
    if (entry.released && (before == built_.end() || !before->second.released)) release(*entry.record);
  }
  await_sent();
  built_ = std::move(entries);
}

void Rebuild::send(const std::shared_ptr<const Record>& record) {
  const auto command = revive(record->command.bytes());
  if (command->root().isLoadModule()) {  // Only `call` tries the server's cache.
    await_sent();
    demand(device_, *command, record->data);
    return;
  }
  device_.submit(*command, record->data, sent_.emplace_back(record, std::make_shared<Completion>()).second);
}

void Rebuild::release(const Record& record) {
  if (record.names.created == ObjectId::none) return;
  Command command;
  command->setRelease(raw(record.names.created));
  device_.submit(command, {}, nullptr);
}

void Rebuild::await_sent() {
  for (const auto& [record, completion] : std::exchange(sent_, {})) {
    device_.wait(*completion);
    if (completion->status == CUDA_SUCCESS) continue;
    const auto command = revive(record->command.bytes());
    if (!command->root().isBuildGraph() || completion->status != CUDA_ERROR_INVALID_VALUE)
      throw refusal_of(command->root(), *completion);
    unbuilt_.add(record);
  }
}

}  // namespace dscuda::client
