// The scanner that runs kernels/system/mirror.cu, so that only changed pages cross the bus.
#pragma once

#include "server/backend/backend.h"

namespace dscuda::server::cuda {

std::unique_ptr<ChangeScanner> make_gpu_scanner(const Driver& cu, CUstream stream);

}  // namespace dscuda::server::cuda
