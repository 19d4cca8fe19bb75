// Floating-point formats that the host lacks. A double holds any of their values exactly.
#pragma once

#include "server/backend/emulated/instructions/instruction_set.h"

namespace dscuda::server::emulated {

struct SmallFloat {
  unsigned exponent_bits;
  unsigned fraction_bits;
  bool has_infinity = true;

  // Of a type, or of each half of a packed one.
  static SmallFloat of(Type type);

  unsigned bits() const { return 1 + exponent_bits + fraction_bits; }
  // Bits above the format's are ignored.
  double decode(u32 value) const;
  u32 encode(double value, Rounding rounding = Rounding::nearest, bool keep_finite = false) const;
  u32 flush_subnormal(u32 value) const;
};

// a + b, moved to an odd last bit if inexact, so that rounding it again to fewer bits is right.
double sum_rounded_to_odd(double a, double b);

}  // namespace dscuda::server::emulated
