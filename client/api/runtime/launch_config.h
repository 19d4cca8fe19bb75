// A launch's shape, from the runtime's form to the driver's.
#pragma once

#include <algorithm>
#include <climits>

#include "client/api/runtime/twins.h"

namespace dscuda::client::runtime {

// A size that does not fit becomes one that the driver layer refuses, never a small one.
inline unsigned shared_bytes(size_t size) { return static_cast<unsigned>(std::min<size_t>(size, UINT_MAX)); }

inline CUlaunchConfig to_driver(const cudaLaunchConfig_t& config) {
  return {.gridDimX = config.gridDim.x,
          .gridDimY = config.gridDim.y,
          .gridDimZ = config.gridDim.z,
          .blockDimX = config.blockDim.x,
          .blockDimY = config.blockDim.y,
          .blockDimZ = config.blockDim.z,
          .sharedMemBytes = shared_bytes(config.dynamicSmemBytes),
          .hStream = config.stream,
          .attrs = twin(config.attrs),
          .numAttrs = config.numAttrs};
}

}  // namespace dscuda::client::runtime
