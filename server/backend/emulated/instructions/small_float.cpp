#include "server/backend/emulated/instructions/small_float.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace dscuda::server::emulated {
namespace {

double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<u64>(exponent + 1023) << 52); }

}  // namespace

SmallFloat SmallFloat::of(Type type) {
  // clang-format off
  switch (type) {
    case Type::bf16: case Type::bf16x2: return {8, 7};
    case Type::tf32: return {8, 10};
    case Type::e4m3x2: return {4, 3, false};
    case Type::e5m2x2: return {5, 2};
    default: return {5, 10};
  }
  // clang-format on
}

double SmallFloat::decode(u32 value) const {
  const u32 sign = 1U << (bits() - 1), one = 1U << fraction_bits, magnitude = value & (sign - 1);
  const int bias = (1 << (exponent_bits - 1)) - 1, exponent = static_cast<int>(magnitude >> fraction_bits);
  if (magnitude > (has_infinity ? sign - one : sign - 2)) return NAN;
  double size = ((magnitude & (one - 1)) + (exponent > 0 ? one : 0)) *
                power_of_two(std::max(exponent, 1) - bias - static_cast<int>(fraction_bits));
  if (has_infinity && magnitude == sign - one) size = INFINITY;
  return value & sign ? -size : size;
}

u32 SmallFloat::encode(double value, Rounding rounding, bool keep_finite) const {
  const u32 sign = 1U << (bits() - 1), largest = has_infinity ? sign - (1U << fraction_bits) - 1 : sign - 2;
  if (std::isnan(value)) return sign - 1;
  const bool negative = std::signbit(value);
  const bool away = rounding == (negative ? Rounding::down : Rounding::up);
  const double size = std::fabs(value);
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const int exponent = std::max(static_cast<int>(std::bit_cast<u64>(size) >> 52) - 1023, 1 - bias);
  u32 magnitude = largest + 1;
  if (exponent <= bias + 1) {
    const double units = size * power_of_two(static_cast<int>(fraction_bits) - exponent);
    const auto whole = static_cast<u32>(units);
    const double rest = units - whole;
    const bool up =
        rounding == Rounding::nearest ? rest > 0.5 || (rest == 0.5 && whole % 2 == 1) : away && rest > 0;
    magnitude = ((exponent + bias - 1) << fraction_bits) + whole + up;
  }
  if (magnitude > largest) {
    const bool overflows = rounding == Rounding::nearest || away || std::isinf(value);
    magnitude = overflows && !keep_finite ? largest + 1 : largest;
  }
  return negative ? sign | magnitude : magnitude;
}

u32 SmallFloat::flush_subnormal(u32 value) const {
  const u32 sign = 1U << (bits() - 1);
  return (value & (sign - 1)) >> fraction_bits == 0 ? value & sign : value;
}

double sum_rounded_to_odd(double a, double b) {
  const double sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
  if (!std::isfinite(sum) || error == 0 || std::bit_cast<u64>(sum) % 2 == 1) return sum;
  return std::nextafter(sum, error > 0 ? INFINITY : -INFINITY);
}

}  // namespace dscuda::server::emulated
