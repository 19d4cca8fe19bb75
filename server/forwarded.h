// Runs the driver calls that the call table describes argument by argument (common/calls/call.h).
#pragma once

#include <vector>

#include "server/memory.h"

namespace dscuda::server {

// Gives the call's outputs.
std::vector<std::byte> run_forwarded(const Backend& backend, Objects& objects, const Memory& memory,
                                     wire::Call::Reader call);

}  // namespace dscuda::server
