#include "client/recovery/object_commands.h"

#include <cstring>
#include <utility>

#include "common/calls/command_traits.h"
#include "common/protocol/view_handle.h"

namespace dscuda::client {
namespace {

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

std::uint64_t view_handle(Bytes answer) { return raw(take_id(answer)); }

std::unique_ptr<Command> alias(std::uint64_t id, std::uint64_t known_as) {
  auto command = std::make_unique<Command>();
  (*command)->initAliasVariable().setVariable(id);
  (*command)->getAliasVariable().setAddress(known_as);
  return command;
}

}  // namespace

Purpose purpose_of(wire::Command::Reader command) {
  if (command.isRelease()) return Purpose::release;
  if (command.isDownload() || command.isSynchronize() || command.isCollectChanges() ||
      command.isLibraryRead())
    return Purpose::reading;
  if (command.isAliasVariable() || command.isMute()) return Purpose::setting;
  const calls::Traits traits = calls::traits_of(command);
  if (traits.effect == calls::Effect::creates) return Purpose::creation;
  if (traits.mode == calls::Mode::queued) return Purpose::work;
  return command.isCall() && traits.effect == calls::Effect::changes ? Purpose::setting : Purpose::question;
}

Names names_in(wire::Command::Reader command) {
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
    case wire::Command::OPEN_LIBRARY:
      return names(command.getOpenLibrary().getId());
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

std::unique_ptr<Command> make_repeatable(Command& command, Bytes answer) {
  if (command->isFindVariable()) {
    return alias(command->getFindVariable().getId(),
                 protocol::IncomingMessage(answer).root<wire::Range>().getAddress());
  }
  if (!command->isCreateView()) return nullptr;
  if (!protocol::is_view_number(view_handle(answer)))
    return alias(command->getCreateView().getId(), view_handle(answer));
  command->getCreateView().setHandle(view_handle(answer));
  return nullptr;
}

}  // namespace dscuda::client
