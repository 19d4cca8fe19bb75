// Hot loops are compiled twice on x86-64, once for AVX2 and FMA. Compiling whole files for them
// would let their inline functions leak into a server that must also start on older processors.
#pragma once

#include <array>

#include "server/backend/emulated/program/code.h"

#if defined(__x86_64__)
#define DSCUDA_WIDE_VECTORS [[gnu::target("avx2,fma,bmi,bmi2,popcnt"), gnu::flatten]]
#else
#define DSCUDA_WIDE_VECTORS
#endif

// Before a loop in which no lane touches another's data, though a result may replace an operand.
#if defined(__clang__)
#define DSCUDA_INDEPENDENT_LANES _Pragma("clang loop vectorize(assume_safety)")
#else
#define DSCUDA_INDEPENDENT_LANES _Pragma("GCC ivdep")
#endif

namespace dscuda::server::emulated {

inline bool has_wide_vectors() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
#else
  return false;
#endif
}

// Testing a mask against this table vectorises; shifting it by the lane does not everywhere.
inline constexpr auto kLaneBit = [] {
  std::array<Mask, kLanes> bits{};
  for (unsigned lane = 0; lane < kLanes; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

}  // namespace dscuda::server::emulated
