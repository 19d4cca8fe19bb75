// The daemon's TCP port.
#pragma once

#include "common/base/unique_fd.h"
#include "daemon/options.h"

namespace dscuda::daemon {

// Non-blocking. Without credentials, an address other than loopback is refused.
UniqueFd open_listener(const Options& options);

}  // namespace dscuda::daemon
