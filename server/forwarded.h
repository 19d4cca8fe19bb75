// Runs the driver calls that the call table describes argument by argument (common/calls/call.h).
#pragma once

#include <cstring>
#include <optional>
#include <vector>

#include "common/calls/call.h"
#include "server/event_times.h"
#include "server/memory.h"

namespace dscuda::server {

// Gives the call's outputs. With `times`, events that were carried here keep theirs.
std::vector<std::byte> run_forwarded(const Backend& backend, Objects& objects, const Memory& memory,
                                     wire::Call::Reader call, EventTimes* times = nullptr);

inline std::optional<Kind> array_made_by(wire::Call::Reader call) {
  if (call.getId() == calls::cuArray3DCreate::kId) return Kind::array;
  if (call.getId() == calls::cuMipmappedArrayCreate::kId) return Kind::mipmap;
  return std::nullopt;
}

// The call must be known to have it, as one that has run does. Each before it must fit in a word.
template <class T>
T argument_of(wire::Call::Reader call, std::size_t index) {
  T value;
  std::memcpy(&value, call.getArguments().begin() + 8 * index, sizeof value);
  return value;
}

}  // namespace dscuda::server
