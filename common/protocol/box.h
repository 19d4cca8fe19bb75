// The shape of a one-, two- or three-dimensional copy or fill.
#pragma once

#include <cstdint>

#include "common/base/cuda_error.h"

namespace dscuda {

struct Extent {
  std::uint64_t width_bytes = 0;
  std::uint64_t height = 1;
  std::uint64_t depth = 1;

  bool empty() const { return width_bytes == 0 || height == 0 || depth == 0; }
  bool is_row() const { return height == 1 && depth == 1; }

  // From the first byte to the last, when rows are `pitch` apart. Refuses rows or slices that
  // overlap, and sizes that overflow.
  std::uint64_t span(std::uint64_t pitch, std::uint64_t rows_per_slice) const {
    if (empty()) return 0;
    require((is_row() || pitch >= width_bytes) && (depth == 1 || rows_per_slice >= height));
    std::uint64_t result = 0;
    require(!__builtin_mul_overflow(depth - 1, rows_per_slice, &result) &&
            !__builtin_add_overflow(result, height - 1, &result) &&
            !__builtin_mul_overflow(result, pitch, &result) &&
            !__builtin_add_overflow(result, width_bytes, &result));
    return result;
  }

  std::uint64_t bytes() const { return span(width_bytes, height); }
};

}  // namespace dscuda
