// What the kernels in state.cu share with the server that launches them.
#pragma once

#include <cmath>

#include "common/digest/digest.h"

namespace dscuda::system_kernels {

constexpr unsigned kThreads = 256;  // At most, in a block; always whole warps.

struct DigestTask {
  std::uint64_t address;
  std::uint64_t bytes;
  std::uint64_t digest;  // The result.
};

struct Interval {
  std::uint64_t first;
  std::uint64_t last;
};

// The last of the sorted intervals that starts at or before `word`, counted from 1, if it holds it. Else 0.
DSCUDA_ON_BOTH inline std::uint64_t interval_of(std::uint64_t word, const Interval* intervals,
                                                std::uint64_t count) {
  std::uint64_t before = 0;
  while (before < count) {
    const std::uint64_t middle = (before + count) / 2;
    if (intervals[middle].first <= word) {
      before = middle + 1;
    } else {
      count = middle;
    }
  }
  return before > 0 && word <= intervals[before - 1].last ? before : 0;
}

// One thread's part in the self-test. Each float operation is one that IEEE 754 rounds exactly.
DSCUDA_ON_BOTH inline std::uint64_t exercise(std::uint64_t thread, unsigned rounds) {
  std::uint64_t x = thread + 1;
  for (unsigned round = 0; round < rounds; ++round) {
    x = digest::of_word(x, round);
    const auto a = static_cast<float>((x & 0xffff) + 1);
    const auto b = static_cast<float>((x >> 16 & 0xffff) + 1);
    const float single = fmaf(a, b, 0.5F) / (a + b);
    const double wide = fma(static_cast<double>(single), 1048573.0, static_cast<double>(a));
    x += static_cast<std::uint64_t>(wide);
  }
  return x;
}

}  // namespace dscuda::system_kernels
