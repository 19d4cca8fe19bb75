// CUDA's driver API over the CPU, executing PTX.
#pragma once

#include "server/backend/driver.h"

namespace dscuda::server::emulated {

// A node of `device_count` devices, of which a process uses one. Mapped device memory is this
// process's memory at the same address. Device printf goes to stdout; failed asserts, faults and
// refusals are explained on stderr.
Driver load_driver(unsigned device_count);

}  // namespace dscuda::server::emulated
