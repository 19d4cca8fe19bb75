// cvt, between any two number types.
#include <algorithm>
#include <cmath>
#include <limits>

#include "server/backend/emulated/instructions/lanewise.h"
#include "server/backend/emulated/instructions/small_float.h"

namespace dscuda::server::emulated {
namespace {

template <class Make>
Handler with_any_integer(Type type, Make make) {
  if (type == Type::s8) return make(s8{});
  return type == Type::u8 || type == Type::b8 ? make(u8{}) : with_integer(type, make);
}

u64 largest(Type type) { return ~u64{0} >> (64 - 8 * size_of(type) + is_signed(type)); }

void between_integers(Decoder& d, Type to, Type from) {
  Ref value = d.read(1, from);
  if (d.take("sat")) {
    const Type wide = is_signed(from) ? Type::s64 : Type::u64;
    value = d.compute(integer_conversion(wide, from), {value});
    value = d.compute(integer_extreme(wide, false),
                      {value, d.constant(std::min(largest(to), largest(wide)), wide)});
    if (is_signed(from))
      value =
          d.compute(integer_extreme(wide, true), {value, d.constant(is_signed(to) ? ~largest(to) : 0, wide)});
    from = wide;
  }
  // A wider register gets the result extended as its own type says.
  if (size_of(to) < 4) {
    value = d.compute(integer_conversion(Type::u32, from), {value});
    from = to;
  }
  d.emit(integer_conversion(to, from), d.write(0, to), {value});
}

template <class To, class From>
To truncate(From value) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(value))
    return sizeof(From) == 8 || sizeof(To) == 8 ? static_cast<To>(u64{1} << (8 * sizeof(To) - 1)) : 0;
  if (value <= static_cast<From>(Limits::min())) return Limits::min();
  return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
}

Handler rounding_to_whole(Rounding rounding, Type type) {
  return with_float(type, [&]<class T>(T) {
    if (rounding == Rounding::nearest) return lanewise([](T a) { return canonical(std::nearbyint(a)); });
    if (rounding == Rounding::zero) return lanewise([](T a) { return canonical(std::trunc(a)); });
    if (rounding == Rounding::down) return lanewise([](T a) { return canonical(std::floor(a)); });
    return lanewise([](T a) { return canonical(std::ceil(a)); });
  });
}

Handler float_conversion(Type to, Type from) {
  return with_float(to, [&]<class To>(To) {
    const auto make = []<class From>(From) {
      return lanewise([](From a) { return canonical(static_cast<To>(a)); });
    };
    return is_float(from) ? with_float(from, make) : with_any_integer(from, make);
  });
}

// As a double that rounds to a small format just as the integer would.
Ref integer_to_double(Decoder& d, Ref value, Type from) {
  if (size_of(from) < 8) return d.compute(float_conversion(Type::f64, from), {value});
  return d.compute(each_lane([](u64 a, bool sign) {
                     const double upper =
                         sign ? static_cast<double>(static_cast<s64>(a) >> 32) : static_cast<double>(a >> 32);
                     return sum_rounded_to_odd(upper * 0x1p32, static_cast<u32>(a));
                   }),
                   {value, d.constant(is_signed(from), Type::pred)});
}

class Conversion {
 public:
  Conversion(Decoder& d, Type to, Type from)
      : d_(d),
        to_(to),
        from_(from),
        rounding_(take_rounding(d).value_or(Rounding::nearest)),
        whole_(d.take_one_of({"rni", "rzi", "rmi", "rpi"})),
        flush_(d.take("ftz")),
        saturate_(d.take("sat")) {}

  void emit() {
    if (is_integer(to_)) return to_integer();
    if (is_float(to_)) return to_float();
    if (to_ == Type::tf32) return to_tensor_float();
    if (!is_small(to_)) refuse("its type");
    to_small_float();
  }

 private:
  struct Value {
    Ref ref;
    Type type;
  };

  static bool is_pair(Type type) {
    return type == Type::f16x2 || type == Type::bf16x2 || type == Type::e4m3x2 || type == Type::e5m2x2;
  }
  static bool is_small(Type type) { return is_half(type) || is_pair(type); }

  // An integer, f32 or f64.
  Value read(std::size_t index, bool upper = false) {
    Value value{d_.read(index, from_), from_};
    if (is_small(from_)) value = {half_to_float(d_, value.ref, from_, upper), Type::f32};
    if (flush_ && from_ == Type::f32) value.ref = d_.compute(flush_subnormal(from_), {value.ref});
    const bool truncated_later = is_integer(to_) && static_cast<Rounding>(whole_) == Rounding::zero;
    if (whole_ >= 0 && !truncated_later) {
      value.ref = d_.compute(rounding_to_whole(static_cast<Rounding>(whole_), value.type), {value.ref});
    }
    return value;
  }

  void to_integer() {
    const Value value = read(1);
    const Handler handler = with_float(value.type, [&]<class From>(From) {
      return with_any_integer(to_,
                              []<class To>(To) { return each_lane([](From a) { return truncate<To>(a); }); });
    });
    d_.emit(handler, d_.write(0, to_), {value.ref});
  }

  void to_float() {
    const Value value = read(1);
    const Ref out = d_.write(0, to_);
    emit_rounded(d_, rounding_, float_conversion(to_, value.type), out, {value.ref});
    // The host converts unsigned integers by subtraction, so zero rounded down can come out as -0.
    if (rounding_ == Rounding::down && is_integer(from_) && !is_signed(from_)) {
      d_.emit(with_float(to_, []<class T>(T) { return each_lane([](T a) { return std::fabs(a); }); }), out,
              {out});
    }
    if (flush_ && to_ == Type::f32) d_.emit(flush_subnormal(to_), out, {out});
    if (saturate_) d_.emit(saturation(to_), out, {out});
  }

  Ref encode(Value value, bool rectify, bool keep_finite) {
    Ref wide = is_integer(value.type) ? integer_to_double(d_, value.ref, value.type)
                                      : d_.compute(float_conversion(Type::f64, value.type), {value.ref});
    if (saturate_) wide = d_.compute(saturation(Type::f64), {wide});
    if (rectify) wide = d_.compute(each_lane([](double a) { return a <= 0 ? 0 : a; }), {wide});
    const Handler handler = each_lane([](double a, u32 type, u32 rounding, bool finite) {
      return SmallFloat::of(static_cast<Type>(type)).encode(a, static_cast<Rounding>(rounding), finite);
    });
    return d_.compute(
        handler, {wide, d_.constant(static_cast<u64>(to_), Type::u32),
                  d_.constant(static_cast<u64>(rounding_), Type::u32), d_.constant(keep_finite, Type::pred)});
  }

  void to_small_float() {
    const bool rectify = d_.take("relu"), keep_finite = d_.take("satfinite");
    const bool two_sources = is_pair(to_) && !is_pair(from_);
    const Ref lower = encode(read(two_sources ? 2 : 1), rectify, keep_finite);
    const Ref upper =
        is_pair(to_) ? encode(read(1, !two_sources), rectify, keep_finite) : d_.constant(0, Type::u32);
    d_.emit(each_lane([](u32 low, u32 high, u32 bits) { return low | high << bits; }), d_.write(0, to_),
            {lower, upper, d_.constant(SmallFloat::of(to_).bits(), Type::u32)});
  }

  void to_tensor_float() {
    Value value = read(1);
    if (value.type != Type::f32) refuse("its type");
    if (d_.take("rna")) {  // Ties go away from zero: just past a tie, that is what "nearest" does.
      value = {d_.compute(each_lane([](float a) { return a * (1 + 0x1p-40); }), {value.ref}), Type::f64};
    }
    const bool rectify = d_.take("relu");
    d_.emit(each_lane([](u32 bits) { return bits << 13; }), d_.write(0, to_),
            {encode(value, rectify, d_.take("satfinite"))});
  }

  Decoder& d_;
  Type to_, from_;
  Rounding rounding_;
  int whole_;
  bool flush_, saturate_;
};

void convert(Decoder& d) {
  const Type to = d.take_type(), from = d.take_type();
  if (is_integer(to) && is_integer(from)) return between_integers(d, to, from);
  Conversion(d, to, from).emit();
}

}  // namespace

Handler integer_conversion(Type to, Type from) {
  return with_word(to, [&]<class To>(To) {
    return with_any_integer(
        from, []<class From>(From) { return lanewise([](From a) { return static_cast<To>(a); }); });
  });
}

Family conversion_instructions() { return {{"cvt", convert}}; }

}  // namespace dscuda::server::emulated
