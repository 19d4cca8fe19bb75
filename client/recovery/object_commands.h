// What a command means for the job's objects, by the call table and the schema.
#pragma once

#include "client/recovery/stored_command.h"
#include "common/protocol/addresses.h"

namespace dscuda::client {

enum class Purpose {
  work,     // Queued, and changes only memory.
  reading,  // Waits for the device, or answers with its contents. A library's may also change them.
  creation,
  setting,
  release,
  question,  // Any other that has an answer.
};

Purpose purpose_of(wire::Command::Reader command);

inline bool makes_cooperative(wire::Launch::Attribute::Reader attribute) {
  return attribute.getId() == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && static_cast<int>(attribute.getLow()) != 0;
}

struct Names {
  ObjectId created = ObjectId::none;
  std::vector<ObjectId> used;
};

// Stands for the library work of one shape, as a function's id does for its launches.
constexpr std::uint64_t kLibraryCodeFlag = std::uint64_t{1} << 62;

Names names_in(wire::Command::Reader command);

// For a creation that has been answered with a number that only this server would choose. Either
// changes `command` to ask for that number, or gives the setting that makes it an alias.
std::unique_ptr<Command> make_repeatable(Command& command, Bytes answer);

}  // namespace dscuda::client
