// The scanner for a device whose memory is this process's own.
#pragma once

#include "server/backend/backend.h"

namespace dscuda::server {

std::unique_ptr<ChangeScanner> make_cpu_scanner();

}  // namespace dscuda::server
