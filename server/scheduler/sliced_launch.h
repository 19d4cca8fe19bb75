// One launch, whose blocks go to the device a range at a time. Its owner chooses each range and its moment.
#pragma once

#include <vector>

#include "preprocessor/slicing/slice.h"
#include "server/launches.h"

namespace dscuda::server {

struct Twin {
  CUfunction function = nullptr;
  std::size_t argument_bytes = 0;  // Of the kernel's own parameters.
  std::size_t slice_offset = 0;
};

class SlicedLaunch {
 public:
  // The grid must be valid, and `arguments` of the kernel's size. Refers to none of its arguments.
  SlicedLaunch(const Driver& cu, const Twin& twin, wire::Launch::Reader command, Bytes arguments,
               CUstream stream);

  // Queues blocks [first, first + count). A failure has queued none.
  CUresult run(std::uint64_t first, std::uint32_t count);

 private:
  const Driver& cu_;
  Twin twin_;
  LaunchConfig config_;
  slicing::Grid grid_;
  std::vector<std::byte> arguments_;
};

inline slicing::Grid grid_of(wire::Launch::Reader command) {
  return {command.getGridX(), command.getGridY(), command.getGridZ()};
}

}  // namespace dscuda::server
