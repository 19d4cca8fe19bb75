// What the call table says about a command, for layers that journal or replay it.
#pragma once

#include "common/calls/call.h"
#include "common/schema/command.capnp.h"

namespace dscuda::calls {

struct Traits {
  std::string_view name = "an unknown command";
  Mode mode = Mode::unsupported;
  Effect effect = Effect::none;
};

inline Traits traits_of(wire::Command::Reader command) {
  if (command.isCall()) {
    switch (command.getCall().getId()) {
#define DSCUDA_FORWARDED(name, id, mode, effect, ...) \
  case id:                                            \
    return {#name, Mode::mode, Effect::effect};
#include "common/calls/forwarded.inc"
#undef DSCUDA_FORWARDED
      default:
        return {};
    }
  }
  switch (command.which()) {
#define DSCUDA_COMMAND(name, mode, effect) \
  case wire::Command::name:                \
    return {#name, Mode::mode, Effect::effect};
#include "common/calls/commands.inc"
#undef DSCUDA_COMMAND
    default:
      return {};
  }
}

inline bool waits_for_a_value(wire::Command::Reader command) {
  if (!command.isCall()) return false;
  const std::uint32_t id = command.getCall().getId();
  return id == cuStreamWaitValue32_v2::kId || id == cuStreamWaitValue64_v2::kId;
}

}  // namespace dscuda::calls
