// Runs the driver calls that the call table describes argument by argument (common/calls/call.h).
#pragma once

#include <vector>

#include "server/event_times.h"
#include "server/memory.h"

namespace dscuda::server {

// Gives the call's outputs. With `times`, events that were carried here keep theirs.
std::vector<std::byte> run_forwarded(const Backend& backend, Objects& objects, const Memory& memory,
                                     wire::Call::Reader call, EventTimes* times = nullptr);

}  // namespace dscuda::server
