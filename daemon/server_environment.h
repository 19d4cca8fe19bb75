// The environment of a server. A daemon may be started from a shell that is set up as a client, where
// loading "the driver" would load DS-CUDA itself.
#pragma once

#include <string>
#include <vector>

namespace dscuda::daemon {

// Takes and gives NAME=VALUE entries. Other people's libraries stay.
std::vector<std::string> server_environment(const char* const* daemon_environment);

}  // namespace dscuda::daemon
