// Arithmetic on f16 and bf16, single or in pairs: done in double, then rounded once.
#include <cmath>

#include "server/backend/emulated/instructions/lanewise.h"
#include "server/backend/emulated/instructions/small_float.h"

namespace dscuda::server::emulated {
namespace {

// The op's immediate: the type, and these.
constexpr s64 kFlush = 0x100, kSaturate = 0x200, kRectify = 0x400, kKeepNan = 0x800;

using Function = double (*)(double, double, double);

template <Function kFunction>
void evaluate(Warp& warp, const Op& op, Mask active) {
  const s64 form = op.immediate;
  const auto type = static_cast<Type>(form & 0xff);
  const SmallFloat format = SmallFloat::of(type);
  const unsigned bits = 8 * size_of(type);
  const auto flushed = [&](u32 value) { return form & kFlush ? format.flush_subnormal(value) : value; };
  for_each_lane(active, [&](unsigned lane) {
    u32 packed = 0;
    for (unsigned shift = 0; shift < bits; shift += 16) {
      const auto in = [&](int i) { return format.decode(flushed(warp.lanes<u32>(op.in[i])[lane] >> shift)); };
      const double a = in(0), b = in(1);
      double result = form & kKeepNan && std::isunordered(a, b) ? NAN : kFunction(a, b, in(2));
      if (form & kSaturate) result = result > 0 ? std::fmin(result, 1) : 0;
      if (form & kRectify && result <= 0) result = 0;
      packed |= flushed(format.encode(result)) << shift;
    }
    warp.lanes<u32>(op.out[0])[lane] = packed;
  });
}

template <Function kFunction, std::size_t kOperands>
void arithmetic(Decoder& d) {
  const Type type = d.take_type();
  d.take_one_of({"rn", "approx"});
  const s64 form = static_cast<s64>(type) | d.take("ftz") * kFlush | d.take("sat") * kSaturate |
                   d.take("relu") * kRectify | d.take("NaN") * kKeepNan;
  d.emit_simple(evaluate<kFunction>, type, type, kOperands).immediate = form;
}

double add(double a, double b, double) { return sum_rounded_to_odd(a, b); }
double subtract(double a, double b, double) { return sum_rounded_to_odd(a, -b); }
double multiply(double a, double b, double) { return a * b; }
double multiply_add(double a, double b, double c) { return sum_rounded_to_odd(a * b, c); }
double negate(double a, double, double) { return -a; }
double absolute(double a, double, double) { return std::fabs(a); }
double minimum(double a, double b, double) { return a == b ? (std::signbit(a) ? a : b) : std::fmin(a, b); }
double maximum(double a, double b, double) { return a == b ? (std::signbit(a) ? b : a) : std::fmax(a, b); }
double exponential(double a, double, double) { return std::exp2(a); }
double hyperbolic_tangent(double a, double, double) { return std::tanh(a); }

}  // namespace

Ref half_to_float(Decoder& d, Ref value, Type type, bool upper) {
  const Handler handler = each_lane([](u32 packed, u32 shift, u32 kind) {
    return canonical(static_cast<float>(SmallFloat::of(static_cast<Type>(kind)).decode(packed >> shift)));
  });
  return d.compute(handler, {value, d.constant(upper ? SmallFloat::of(type).bits() : 0, Type::u32),
                             d.constant(static_cast<u64>(type), Type::u32)});
}

Family half_instructions() {
  return {{"add", arithmetic<add, 2>},         {"sub", arithmetic<subtract, 2>},
          {"mul", arithmetic<multiply, 2>},    {"fma", arithmetic<multiply_add, 3>},
          {"neg", arithmetic<negate, 1>},      {"abs", arithmetic<absolute, 1>},
          {"min", arithmetic<minimum, 2>},     {"max", arithmetic<maximum, 2>},
          {"ex2", arithmetic<exponential, 1>}, {"tanh", arithmetic<hyperbolic_tangent, 1>}};
}

}  // namespace dscuda::server::emulated
