// How a rewritten kernel is told to run blocks [first, first + count) of a grid.
//
// Each sliceable kernel has a twin in the same module, which takes a SliceArgument after the kernel's own
// parameters and is launched on a grid of count x 1 x 1. Blocks are numbered with x fastest. All that a slice
// needs is in that argument, so any slices may run at once, in any order, or on different GPUs.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace dscuda::slicing {

// Within CUDA's limits: x below 2^31, and y and z below 2^16.
using Grid = std::array<std::uint32_t, 3>;

constexpr std::uint32_t kMaxSliceBlocks = INT32_MAX;

constexpr bool is_valid(const Grid& grid) {
  return grid[0] - 1 < kMaxSliceBlocks && grid[1] - 1 < UINT16_MAX && grid[2] - 1 < UINT16_MAX;
}

constexpr std::uint64_t blocks_in(const Grid& grid) { return std::uint64_t{grid[0]} * grid[1] * grid[2]; }

struct SliceArgument {
  Grid first;
  Grid grid;
  // For n below 2^32, n / grid[i] is the high half of 2n * reciprocal[i]. A GPU has no division.
  std::array<std::uint64_t, 2> reciprocal;
};
static_assert(sizeof(SliceArgument) == 40);

constexpr SliceArgument slice_from(std::uint64_t first, const Grid& grid) {
  constexpr std::uint64_t kHalf = std::uint64_t{1} << 63;
  const std::uint64_t row = first / grid[0];
  return {{static_cast<std::uint32_t>(first % grid[0]), static_cast<std::uint32_t>(row % grid[1]),
           static_cast<std::uint32_t>(row / grid[1])},
          grid,
          {kHalf / grid[0] + 1, kHalf / grid[1] + 1}};
}

constexpr std::string_view kTwinSuffix = "$dscuda_slice";

inline std::string twin_of(std::string_view kernel) { return std::string(kernel).append(kTwinSuffix); }

}  // namespace dscuda::slicing
