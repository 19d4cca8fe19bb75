#include "server/scheduler/sliced_launch.h"

#include <cstring>

namespace dscuda::server {

SlicedLaunch::SlicedLaunch(const Driver& cu, const Twin& twin, wire::Launch::Reader command, Bytes arguments,
                           CUstream stream)
    : cu_(cu),
      twin_(twin),
      config_(command, stream),
      grid_(grid_of(command)),
      arguments_(arguments.begin(), arguments.end()) {
  arguments_.resize(twin.slice_offset + sizeof(slicing::SliceArgument));
  config_.driver.gridDimY = config_.driver.gridDimZ = 1;
}

CUresult SlicedLaunch::run(std::uint64_t first, std::uint32_t count) {
  const slicing::SliceArgument slice = slicing::slice_from(first, grid_);
  std::memcpy(&arguments_[twin_.slice_offset], &slice, sizeof slice);
  config_.driver.gridDimX = count;
  return config_.launch(cu_, twin_.function, arguments_);
}

}  // namespace dscuda::server
