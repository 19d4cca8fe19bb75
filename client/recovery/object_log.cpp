#include "client/recovery/object_log.h"

#include <cxxabi.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/calls/command_traits.h"

namespace dscuda::client {
namespace {

using Names = ObjectLog::Names;

ObjectId take_id(Bytes& arguments) {
  ObjectId id{};
  std::memcpy(&id, protocol::take_data(arguments, sizeof id).data(), sizeof id);
  return id;
}

template <class Type, calls::Kind kKind>
void note(calls::New<kKind>, Bytes& arguments, Names& names) {
  names.created = take_id(arguments);
}

template <class Type, calls::Kind kKind>
void note(calls::Handle<kKind>, Bytes& arguments, Names& names) {
  names.used.push_back(take_id(arguments));
}

// No row has a handle after an array, so the length of one does not matter.
template <class Type, class Role>
void note(Role, Bytes& arguments, Names&) {
  if constexpr (std::is_same_v<Role, calls::In>)
    protocol::take_data(arguments, sizeof(std::remove_pointer_t<Type>));
  if constexpr (std::is_same_v<Role, calls::Value> || std::is_same_v<Role, calls::DeviceAddress>)
    take_id(arguments);
}

template <class Call, std::size_t... kAt>
Names names_in_call([[maybe_unused]] Bytes arguments, std::index_sequence<kAt...>) {
  Names names;
  (note<std::tuple_element_t<kAt, typename Call::Types>>(std::tuple_element_t<kAt, typename Call::Roles>{},
                                                         arguments, names),
   ...);
  return names;
}

Names names_in_call(wire::Call::Reader call) {
  switch (call.getId()) {
#define DSCUDA_FORWARDED(name, id, ...)                                        \
  case id:                                                                     \
    return names_in_call<calls::name>(protocol::as_bytes(call.getArguments()), \
                                      std::make_index_sequence<std::tuple_size_v<calls::name::Roles>>());
#include "common/calls/forwarded.inc"
    default:
      return {};
  }
}

bool makes_memory(wire::Command::Reader command) {
  if (command.isCall()) return calls::traits_of(command).mode == calls::Mode::blocking;  // Arrays.
  return command.isMapMemory() || command.isCreateMemory() || command.isLoadModule() || command.isAddMirror();
}

std::string demangled(const char* symbol) {
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  return text && std::strncmp(symbol, "_Z", 2) == 0 ? text.get() : symbol;
}

}  // namespace

Names ObjectLog::names_in(wire::Command::Reader command) {
  const auto names = [](std::uint64_t created, std::uint64_t used = 0) {
    return Names{ObjectId{created}, {ObjectId{used}}};
  };
  switch (command.which()) {
    case wire::Command::CALL:
      return names_in_call(command.getCall());
    case wire::Command::CREATE_MEMORY:
      return names(command.getCreateMemory().getId());
    case wire::Command::MAP_MEMORY:
      return names(command.getMapMemory().getId(), command.getMapMemory().getMemory());
    case wire::Command::LOAD_MODULE:
      return names(command.getLoadModule().getId());
    case wire::Command::FIND_FUNCTION:
      return names(command.getFindFunction().getId(), command.getFindFunction().getModule());
    case wire::Command::FIND_VARIABLE:
      return names(command.getFindVariable().getId(), command.getFindVariable().getModule());
    case wire::Command::CREATE_VIEW:
      return names(command.getCreateView().getId(), command.getCreateView().getArray());
    case wire::Command::ADD_MIRROR:
      return names(command.getAddMirror().getId());
    case wire::Command::ALIAS_VARIABLE:
      return names(0, command.getAliasVariable().getVariable());
    case wire::Command::LAUNCH:
      return names(0, command.getLaunch().getFunction());
    case wire::Command::BUILD_GRAPH: {
      Names graph{ObjectId{command.getBuildGraph().getId()}};
      for (const auto node : command.getBuildGraph().getNodes()) {
        if (node.getCommand().isLaunch())
          graph.used.push_back(ObjectId{node.getCommand().getLaunch().getFunction()});
      }
      return graph;
    }
    default:
      return {};
  }
}

void ObjectLog::add_object(Command& command, Bytes data, Bytes answer) {
  const wire::Command::Reader reader = command.root().asReader();
  Record record{.command = store(command),
                .data = {data.begin(), data.end()},
                .answer = {answer.begin(), answer.end()},
                .names = names_in(reader),
                .holds_memory = makes_memory(reader)};
  std::erase_if(record.names.used, [&](ObjectId id) { return !objects_.contains(id); });
  for (const ObjectId id : record.names.used) ++objects_.at(id)->dependents;
  const auto added = records_.insert(records_.end(), std::move(record));
  if (added->names.created != ObjectId::none) objects_.emplace(added->names.created, added);
}

std::optional<protocol::Frame> ObjectLog::add_setting(Command& command) {
  const wire::Command::Reader reader = command.root().asReader();
  const Names names = names_in(reader);
  SettingKey key(names.used.empty() ? ObjectId::none : names.used.front(), {});
  if (reader.isCall()) {  // A setter's last argument is the value.
    const auto arguments = reader.getCall().getArguments().asChars();
    key.second = std::to_string(reader.getCall().getId()) + ' ';
    key.second.append(arguments.begin(), arguments.size() - 8);
  }
  const auto added = records_.insert(records_.end(), {.command = store(command)});
  const auto [entry, first] = settings_.try_emplace(std::move(key), added);
  if (first) return std::nullopt;
  protocol::Frame replaced = std::move(entry->second->command);
  records_.erase(std::exchange(entry->second, added));
  return replaced;
}

void ObjectLog::release(ObjectId id) {
  if (!objects_.contains(id)) return;
  objects_.at(id)->released = true;
  erase_if_unused(id);
}

void ObjectLog::erase_if_unused(ObjectId id) {
  const Records::iterator record = objects_.at(id);
  if (!record->released || record->dependents > 0) return;
  auto setting = settings_.lower_bound({id, {}});
  for (; setting != settings_.end() && setting->first.first == id; setting = settings_.erase(setting)) {
    records_.erase(setting->second);
  }
  const std::vector<ObjectId> used = std::move(record->names.used);
  objects_.erase(id);
  records_.erase(record);
  for (const ObjectId parent : used) {
    --objects_.at(parent)->dependents;
    erase_if_unused(parent);
  }
}

bool ObjectLog::holds_memory(ObjectId id) const {
  return objects_.contains(id) && objects_.at(id)->holds_memory;
}

std::string ObjectLog::describe_code(ObjectId id) const {
  if (!objects_.contains(id)) return "a kernel";
  const Record& record = *objects_.at(id);
  const auto command = revive(record.command.bytes());
  if (command->root().isFindFunction())
    return "the kernel " + demangled(command->root().getFindFunction().getName().cStr());
  return record.names.used.empty() ? "a graph"
                                   : "a graph that starts with " + describe_code(record.names.used.front());
}

void ObjectLog::rebuild_on(Device& device) const {
  for (const Record& record : records_) {
    const auto command = revive(record.command.bytes());
    if (calls::traits_of(command->root()).mode == calls::Mode::queued) {
      device.submit(*command, record.data, nullptr);
      continue;
    }
    const auto completion = std::make_shared<Completion>();
    device.call(*command, record.data, completion);
    if (completion->status != CUDA_SUCCESS) {
      throw CudaError(completion->status,
                      fmt::format("{} failed with status {}", calls::traits_of(command->root()).name,
                                  static_cast<int>(completion->status)));
    }
    if (!record.answer.empty() && record.answer != completion->answer) {
      throw CudaError(CUDA_ERROR_NOT_SUPPORTED,
                      "it gives a texture or surface another handle than kernels know it by");
    }
  }
  for (const Record& record : records_) {
    if (!record.released) continue;
    Command command;
    command->setRelease(raw(record.names.created));
    device.submit(command, {}, nullptr);
  }
  // A graph that uses memory which has since been freed cannot be built again. Nor may it be launched,
  // so that failure is taken here and not left for the program's next wait.
  Command wait;
  wait->initSynchronize().setDevice();
  device.call(wait, {}, std::make_shared<Completion>());
}

}  // namespace dscuda::client
