// Single- and double-precision arithmetic. What PTX rounds exactly is exact here. What it only
// approximates is at least as accurate as PTX promises, so its last bits may differ from a GPU's.
#include <cfenv>
#include <cmath>
#include <limits>

#include "server/backend/emulated/instructions/lanewise.h"

namespace dscuda::server::emulated {
namespace {

void set_rounding(Warp&, const Op& op, Mask) {
#if defined(__x86_64__)
  // Several times as fast as fesetround, which sets the x87 unit too; expf comes this way.
  constexpr unsigned kControl[] = {0x1f80, 0x7f80, 0x3f80, 0x5f80};
  __builtin_ia32_ldmxcsr(kControl[op.immediate]);
#else
  constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kModes[op.immediate]);
#endif
}

// Emits operand 0 = handler(the `count` others), with the modifiers that all arithmetic shares.
template <class Make>
void arithmetic(Decoder& d, std::size_t count, Make make) {
  const Type type = d.take_type();
  const Handler handler = with_float(type, make);
  const bool flush = d.take("ftz");
  d.take_one_of({"approx", "full"});
  if (d.operand_count() != count + 1) refuse("the number of operands");
  Ref in[3] = {};
  for (std::size_t i = 0; i < count; ++i) {
    in[i] = d.read(i + 1, type);
    if (flush) in[i] = d.compute(flush_subnormal(type), {in[i]});
  }
  const Ref out = d.write(0, type);
  emit_rounded(d, take_rounding(d).value_or(Rounding::nearest), handler, out, {in[0], in[1], in[2]});
  if (flush) d.emit(flush_subnormal(type), out, {out});
  if (d.take("sat")) d.emit(saturation(type), out, {out});
}

void add(Decoder& d) {
  arithmetic(d, 2, []<class T>(T) { return lanewise([](T a, T b) { return canonical(a + b); }); });
}

void subtract(Decoder& d) {
  arithmetic(d, 2, []<class T>(T) { return lanewise([](T a, T b) { return canonical(a - b); }); });
}

void multiply(Decoder& d) {
  arithmetic(d, 2, []<class T>(T) { return lanewise([](T a, T b) { return canonical(a * b); }); });
}

void multiply_add(Decoder& d) {
  arithmetic(d, 3,
             []<class T>(T) { return lanewise([](T a, T b, T c) { return canonical(std::fma(a, b, c)); }); });
}

void divide(Decoder& d) {
  arithmetic(d, 2, []<class T>(T) { return lanewise([](T a, T b) { return canonical(a / b); }); });
}

void reciprocal(Decoder& d) {
  arithmetic(d, 1, []<class T>(T) { return lanewise([](T a) { return canonical(1 / a); }); });
}

void square_root(Decoder& d) {
  arithmetic(d, 1, []<class T>(T) { return lanewise([](T a) { return canonical(std::sqrt(a)); }); });
}

void reciprocal_root(Decoder& d) {
  arithmetic(d, 1, []<class T>(T) { return lanewise([](T a) { return canonical(1 / std::sqrt(a)); }); });
}

void negate(Decoder& d) {
  arithmetic(d, 1, []<class T>(T) { return lanewise([](T a) { return -a; }); });
}

void absolute(Decoder& d) {
  arithmetic(d, 1, []<class T>(T) { return lanewise([](T a) { return std::fabs(a); }); });
}

void copy_sign(Decoder& d) {
  arithmetic(d, 2,
             []<class T>(T) { return lanewise([](T sign, T size) { return std::copysign(size, sign); }); });
}

// Of a number and a NaN this gives the number, and -0 is less than +0.
template <bool kMaximum, class T>
T extreme_of(T a, T b) {
  using Bits = std::conditional_t<sizeof(T) == 8, u64, u32>;
  const auto x = std::bit_cast<Bits>(a), y = std::bit_cast<Bits>(b);
  const T tied = std::bit_cast<T>(kMaximum ? x & y : x | y);
  const T chosen = (kMaximum ? a > b : a < b) || std::isnan(b) ? a : b;
  return canonical(a == b ? tied : chosen);
}

template <bool kMaximum>
void extreme(Decoder& d) {
  arithmetic(d, 2, [&]<class T>(T) {
    if (!d.take("NaN")) return lanewise([](T a, T b) { return extreme_of<kMaximum>(a, b); });
    return each_lane(
        [](T a, T b) { return std::isunordered(a, b) ? canonical(a + b) : extreme_of<kMaximum>(a, b); });
  });
}

// The C library's exp2 does not vectorise, and every expf ends here.
float power_of_two(float exponent) {
  constexpr float kRounder = 0x1.8p23F;
  const float above = exponent < -200.0F ? -200.0F : exponent;
  const float x = above > 200.0F ? 200.0F : above;
  const float rounded = x + kRounder, r = (x - (rounded - kRounder)) * static_cast<float>(M_LN2), r2 = r * r;
  const float tail =
      (1.F / 2 + r * (1.F / 6)) + r2 * ((1.F / 24 + r * (1.F / 120)) + r2 * (1.F / 720 + r * (1.F / 5040)));
  // In two factors, since the power itself may be out of range.
  const auto whole = static_cast<s16>(std::bit_cast<u32>(rounded));
  const s32 half = whole >> 1;
  const auto power = [](s32 n) { return std::bit_cast<float>(static_cast<u32>(n + 127) << 23); };
  return canonical((1 + (r + r2 * tail)) * power(half) * power(whole - half));
}

void exponential(Decoder& d) {
  arithmetic(d, 1, []<class T>(T) -> Handler {
    if constexpr (std::is_same_v<T, double>) refuse("its type");
    return lanewise([](float a) { return power_of_two(a); });
  });
}

template <double (*kFunction)(double)>
void transcendental(Decoder& d) {
  arithmetic(d, 1, []<class T>(T) {
    return each_lane([](T a) { return canonical(static_cast<T>(kFunction(a))); });
  });
}

void test_property(Decoder& d) {
  constexpr u32 kNan = 1 << FP_NAN, kInfinite = 1 << FP_INFINITE, kSubnormal = 1 << FP_SUBNORMAL;
  constexpr u32 kNormal = 1 << FP_NORMAL | 1 << FP_ZERO;
  constexpr u32 kClasses[] = {kNormal | kSubnormal, kInfinite, ~kNan, kNan, kNormal, kSubnormal};
  const int property = d.take_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  if (property < 0) refuse();
  const Type type = d.take_type();
  d.emit(
      with_float(type,
                 []<class T>(T) {
                   return lanewise([](T a, u32 classes) { return (classes >> std::fpclassify(a) & 1) != 0; });
                 }),
      d.write(0, Type::pred), {d.read(1, type), d.constant(kClasses[property], Type::u32)});
}

}  // namespace

std::optional<Rounding> take_rounding(Decoder& d) {
  const int mode = d.take_one_of({"rn", "rz", "rm", "rp"});
  return mode < 0 ? std::nullopt : std::optional(static_cast<Rounding>(mode));
}

void emit_rounded(Decoder& d, Rounding rounding, Handler handler, Ref out, std::initializer_list<Ref> in) {
  if (rounding != Rounding::nearest) d.emit(set_rounding).immediate = static_cast<s64>(rounding);
  d.emit(handler, out, in);
  if (rounding != Rounding::nearest) d.emit(set_rounding).immediate = static_cast<s64>(Rounding::nearest);
}

Handler flush_subnormal(Type type) {
  return with_float(type, []<class T>(T) {
    return lanewise(
        [](T a) { return std::fabs(a) < std::numeric_limits<T>::min() ? std::copysign(T{0}, a) : a; });
  });
}

Handler saturation(Type type) {
  return with_float(type, []<class T>(T) {
    return lanewise([](T a) {
      const T positive = a > 0 ? a : 0;
      return positive < 1 ? positive : 1;
    });
  });
}

Family float_instructions() {
  return {{"add", add},
          {"sub", subtract},
          {"mul", multiply},
          {"fma", multiply_add},
          {"mad", multiply_add},
          {"div", divide},
          {"rcp", reciprocal},
          {"sqrt", square_root},
          {"rsqrt", reciprocal_root},
          {"neg", negate},
          {"abs", absolute},
          {"copysign", copy_sign},
          {"min", extreme<false>},
          {"max", extreme<true>},
          {"ex2", exponential},
          {"lg2", transcendental<::log2>},
          {"sin", transcendental<::sin>},
          {"cos", transcendental<::cos>},
          {"tanh", transcendental<::tanh>},
          {"testp", test_property}};
}

}  // namespace dscuda::server::emulated
