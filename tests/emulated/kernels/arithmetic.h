// Compiled for both sides, so that the host's compiler and math library are the reference.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define BOTH_SIDES __host__ __device__
#else
#define BOTH_SIDES
#endif

constexpr int kExactResults = 24;
constexpr int kCloseResults = 16;

template <class To, class From>
BOTH_SIDES To bits_as(From from) {
  To to{};
  memcpy(static_cast<void*>(&to), &from, sizeof from < sizeof to ? sizeof from : sizeof to);
  return to;
}

// Branches, recursion and a table on the stack, so that a warp's lanes part ways.
BOTH_SIDES inline std::uint64_t wander(std::uint64_t value, int depth) {
  std::uint64_t table[5];
  for (int i = 0; i < 5; ++i) table[i] = value * (2 * i + 1) >> i;
  if (depth == 0) return value;
  switch (value % 5) {
    case 0:
      return wander(table[value / 7 % 5], depth - 1) ^ table[value / 3 % 5];
    case 1:
      return wander(value / 3, depth - 1) + wander(value + 11, depth - 1);
    case 2:
      return value;
    default:
      return wander(value * 31 + 7, depth - 1) * 3;
  }
}

BOTH_SIDES inline void exact_results(std::uint64_t a, std::uint64_t b, std::uint64_t* out) {
  using Wide = unsigned __int128;
  const auto x = static_cast<std::int32_t>(a), y = static_cast<std::int32_t>(b >> 40 | 1);
  const float f = static_cast<float>(x) / 16777216.0F, g = static_cast<float>(y) / 65536.0F;
  const double wide = static_cast<double>(a);
  const __half h = __float2half(f), i = __float2half(g);
  *out++ = a / (b >> (a & 31) | 1);
  *out++ = static_cast<std::uint32_t>(x % y + x / 7);
  *out++ = static_cast<std::uint64_t>(Wide{a} * b >> (b & 127));
  *out++ = static_cast<std::uint64_t>((Wide{a} << 64 | b) / (b | 1));
  *out++ = static_cast<std::uint64_t>(static_cast<std::int8_t>(a) * static_cast<std::int16_t>(b));
  *out++ = static_cast<std::uint16_t>(a) / static_cast<std::uint8_t>(b | 1);
  *out++ = a << (b & 63) | a >> (-b & 63);
  *out++ = static_cast<std::uint64_t>(static_cast<std::int64_t>(a) >> (b & 63));
  *out++ = wander(a, 5);
  *out++ = bits_as<std::uint64_t>(f / g);
  *out++ = bits_as<std::uint64_t>(fmaf(f, g, f));
  *out++ = bits_as<std::uint64_t>(sqrt(wide));
  *out++ = bits_as<std::uint64_t>(fmodf(f, g));
  *out++ = bits_as<std::uint64_t>(static_cast<float>(b));
  *out++ = static_cast<std::uint64_t>(llrint(wide / 1e9));
  *out++ = static_cast<std::uint64_t>(static_cast<std::int64_t>(floorf(f)));
  *out++ = bits_as<std::uint64_t>(__float2half_rd(f * g));
  *out++ = bits_as<std::uint64_t>(__float2half_ru(f / 1048576));
  *out++ = bits_as<std::uint64_t>(__float2bfloat16(f));
  *out++ = bits_as<std::uint64_t>(__double2half(wide / 1e15));
  *out++ = bits_as<std::uint64_t>(__hadd(h, i));
  *out++ = bits_as<std::uint64_t>(__hmul(h, i));
  *out++ = __hlt(h, i);
  *out++ = bits_as<std::uint64_t>(__half2float(h));
}

// The first half is in single precision. x is in (0, 8).
BOTH_SIDES inline void close_results(double x, double* out) {
  const auto f = static_cast<float>(x);
  const double results[kCloseResults] = {
      expf(-f), logf(f), sinf(f),       powf(f, 1.5F), tanhf(f), erfcf(f), atan2f(f, 2),  cbrtf(f),
      exp(-x),  log(x),  sin(x * 1e12), pow(x, 1.5),   tanh(x),  erfc(x),  atan2(x, 2.0), lgamma(x)};
  for (int i = 0; i < kCloseResults; ++i) out[i] = results[i];
}
