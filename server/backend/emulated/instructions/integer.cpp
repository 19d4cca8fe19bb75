// Integer arithmetic.
#include <algorithm>
#include <limits>

#include "server/backend/emulated/instructions/lanewise.h"

namespace dscuda::server::emulated {
namespace {

template <class T>
using Doubled = std::conditional_t<
    std::is_signed_v<T>,
    std::conditional_t<sizeof(T) == 8, __int128, std::conditional_t<sizeof(T) == 4, s64, s32>>,
    std::conditional_t<sizeof(T) == 8, unsigned __int128, std::conditional_t<sizeof(T) == 4, u64, u32>>>;

Type take_integer(Decoder& d) {
  const Type type = d.take_type();
  if (!is_integer(type) || size_of(type) == 1) refuse("its type");
  return type;
}

s32 clamp_to_s32(s64 value) {
  return std::clamp<s64>(value, std::numeric_limits<s32>::min(), std::numeric_limits<s32>::max());
}

Handler complement(Type type) {
  return with_word(type, []<class T>(T) { return each_lane([](T a) -> T { return ~a; }); });
}

template <class T>
void add_with_carry(Warp& warp, const Op& op, Mask active) {
  const Mask carry_in = warp.predicate(op.in[2]);
  Mask carry_out = 0;
  for_each_lane(active, [&](unsigned lane) {
    const auto sum =
        Doubled<T>{warp.lanes<T>(op.in[0])[lane]} + warp.lanes<T>(op.in[1])[lane] + (carry_in >> lane & 1);
    warp.lanes<T>(op.out[0])[lane] = static_cast<T>(sum);
    carry_out |= static_cast<Mask>(sum >> 8 * sizeof(T)) << lane;
  });
  commit(warp.predicate(op.out[1]), carry_out, active);
}

// Operand 0 = a + b, or a - b, with whatever carry in, carry out or saturation is asked for.
// As in the hardware, a subtraction adds the complement, so its carry means "no borrow".
void emit_sum(Decoder& d, Type type, Ref a, Ref b, bool subtract) {
  const bool carry_in = d.opcode().back() == 'c', carry_out = d.take("cc");
  const Ref out = d.write(0, type);
  if (carry_in || carry_out) {
    if (size_of(type) < 4) refuse("its type");
    if (subtract) b = d.compute(complement(type), {b});
    const Ref carry = carry_in ? d.carry_flag() : d.constant(subtract, Type::pred);
    const Ref next_carry = carry_out ? d.carry_flag() : d.temporary();
    d.emit(with_word(type, []<class T>(T) -> Handler { return add_with_carry<T>; }), out, {a, b, carry})
        .out[1] = next_carry;
  } else if (type == Type::s32 && d.take("sat")) {
    d.emit(each_lane([](s32 x, s32 y, s32 sign) { return clamp_to_s32(x + s64{y} * sign); }), out,
           {a, b, d.constant(subtract ? -1 : 1, type)});
  } else if (subtract) {
    d.emit(with_word(type, []<class T>(T) { return lanewise([](T x, T y) -> T { return x - y; }); }), out,
           {a, b});
  } else {
    d.emit(integer_addition(type), out, {a, b});
  }
}

bool is_pair(std::optional<Type> type) { return type == Type::u16x2 || type == Type::s16x2; }

void add_or_subtract(Decoder& d) {
  if (d.opcode() == "add" && is_pair(d.next_type())) {
    const Type type = d.take_type();
    d.emit_simple(each_lane([](u32 a, u32 b) { return ((a + b) & 0xffff) | ((a >> 16) + (b >> 16)) << 16; }),
                  type, type, 2);
    return;
  }
  const Type type = take_integer(d);
  emit_sum(d, type, d.read(1, type), d.read(2, type), d.opcode()[0] == 's');
}

struct Product {
  Handler handler;
  Type type;
  bool low = false;
};

Product take_product(Decoder& d, Type type) {
  if (d.opcode().ends_with("24")) {
    const bool high = d.take_one_of({"lo", "hi"}) == 1;
    if (size_of(type) != 4) refuse("its type");
    return {
        with_integer(
            type,
            [&]<class T>(T) -> Handler {
              if constexpr (sizeof(T) != 4)
                return nullptr;
              else if (high)
                return each_lane([](T a, T b) -> T { return Doubled<T>{a << 8 >> 8} * (b << 8 >> 8) >> 16; });
              else
                return each_lane([](T a, T b) -> T { return Doubled<T>{a << 8 >> 8} * (b << 8 >> 8); });
            }),
        type};
  }
  if (d.take("lo")) {
    return {with_word(type, []<class T>(T) { return lanewise([](T a, T b) -> T { return a * b; }); }), type,
            true};
  }
  if (d.take("hi")) {
    return {with_integer(type,
                         []<class T>(T) {
                           return lanewise([](T a, T b) -> T { return Doubled<T>{a} * b >> 8 * sizeof(T); });
                         }),
            type};
  }
  if (!d.take("wide")) refuse("it needs .lo, .hi or .wide");
  return {with_integer(type,
                       []<class T>(T) -> Handler {
                         if constexpr (sizeof(T) == 8)
                           refuse("its type");
                         else
                           return lanewise([](T a, T b) { return Doubled<T>{a} * b; });
                       }),
          static_cast<Type>(static_cast<u8>(type) + 1)};
}

void multiply(Decoder& d) {
  const Type type = take_integer(d);
  const Product product = take_product(d, type);
  d.emit_simple(product.handler, product.type, type, 2);
}

void multiply_add(Decoder& d) {
  const Type type = take_integer(d);
  const Product product = take_product(d, type);
  if (product.low && d.opcode() == "mad" && !d.has("cc")) {
    d.emit_simple(
        with_word(type, []<class T>(T) { return lanewise([](T a, T b, T c) -> T { return a * b + c; }); }),
        type, type, 3);
    return;
  }
  emit_sum(d, product.type, d.compute(product.handler, {d.read(1, type), d.read(2, type)}),
           d.read(3, product.type), false);
}

// Division by zero has no defined result, but must not trap.
void divide(Decoder& d) {
  const Type type = take_integer(d);
  d.emit_simple(with_integer(type,
                             [&]<class T>(T) {
                               if (d.opcode() == "rem") {
                                 return each_lane([](T a, T b) -> T {
                                   return b == 0 ? T(-1) : std::is_signed_v<T> && b == T(-1) ? 0 : a % b;
                                 });
                               }
                               return each_lane([](T a, T b) -> T {
                                 return b == 0 ? T(-1)
                                        : std::is_signed_v<T> && b == T(-1)
                                            ? static_cast<T>(-static_cast<u64>(a))
                                            : a / b;
                               });
                             }),
                type, type, 2);
}

void negate(Decoder& d) {
  const Type type = take_integer(d);
  d.emit_simple(with_word(type, []<class T>(T) { return lanewise([](T a) -> T { return -a; }); }), type, type,
                1);
}

void absolute(Decoder& d) {
  const Type type = take_integer(d);
  d.emit_simple(with_integer(type,
                             []<class T>(T) -> Handler {
                               if constexpr (std::is_unsigned_v<T>)
                                 refuse("its type");
                               else
                                 return each_lane([](T a) -> T { return a < 0 ? -static_cast<u64>(a) : a; });
                             }),
                type, type, 1);
}

void sum_of_difference(Decoder& d) {
  const Type type = take_integer(d);
  d.emit_simple(with_integer(type,
                             []<class T>(T) {
                               return each_lane([](T a, T b, T c) -> T {
                                 return static_cast<u64>(std::max(a, b)) - std::min(a, b) + c;
                               });
                             }),
                type, type, 3);
}

template <class T>
Handler pairwise_extreme() {
  return each_lane([](u32 a, u32 b, bool maximum) {
    const auto pick = [&](T x, T y) { return static_cast<u16>(maximum ? std::max(x, y) : std::min(x, y)); };
    return pick(a, b) | u32{pick(a >> 16, b >> 16)} << 16;
  });
}

void extreme(Decoder& d) {
  const Type type = is_pair(d.next_type()) ? d.take_type() : take_integer(d);
  const Ref out = d.write(0, type);
  const auto emit = [&](Ref a, Ref b, bool maximum) {
    const Handler handler = type == Type::u16x2   ? pairwise_extreme<u16>()
                            : type == Type::s16x2 ? pairwise_extreme<s16>()
                                                  : integer_extreme(type, maximum);
    d.emit(handler, out, {a, b, d.constant(maximum, Type::pred)});
  };
  emit(d.read(1, type), d.read(2, type), d.opcode() == "max");
  if (d.take("relu")) emit(out, d.constant(0, type), true);
}

// dp4a and dp2a.
void dot_product(Decoder& d) {
  const bool pairs = d.opcode() == "dp2a", upper = pairs && d.take_one_of({"lo", "hi"}) == 1;
  const bool signed_a = is_signed(take_integer(d)), signed_b = is_signed(take_integer(d));
  const Handler handler = each_lane([](u32 a, u32 b, u32 sum, u32 form) {
    const auto field = [](u32 word, unsigned index, unsigned bits, bool sign) -> u32 {
      const u32 raised = word << (32 - bits * (index + 1));
      return sign ? static_cast<s32>(raised) >> (32 - bits) : raised >> (32 - bits);
    };
    const unsigned count = form & 1 ? 2 : 4;
    for (unsigned i = 0; i < count; ++i)
      sum += field(a, i, 32 / count, form & 4) * field(b, i + (form & 2), 8, form & 8);
    return sum;
  });
  d.emit(handler, d.write(0, Type::u32),
         {d.read(1, Type::u32), d.read(2, Type::u32), d.read(3, Type::u32),
          d.constant(pairs | upper << 1 | signed_a << 2 | signed_b << 3, Type::u32)});
}

}  // namespace

Handler integer_addition(Type type) {
  return with_word(type, []<class T>(T) { return lanewise([](T a, T b) -> T { return a + b; }); });
}

Handler integer_extreme(Type type, bool maximum) {
  return with_integer(type, [&]<class T>(T) {
    return maximum ? lanewise([](T a, T b) { return a > b ? a : b; })
                   : lanewise([](T a, T b) { return a < b ? a : b; });
  });
}

Family integer_instructions() {
  return {{"add", add_or_subtract}, {"addc", add_or_subtract},
          {"sub", add_or_subtract}, {"subc", add_or_subtract},
          {"mul", multiply},        {"mul24", multiply},
          {"mad", multiply_add},    {"madc", multiply_add},
          {"mad24", multiply_add},  {"div", divide},
          {"rem", divide},          {"neg", negate},
          {"abs", absolute},        {"sad", sum_of_difference},
          {"min", extreme},         {"max", extreme},
          {"dp4a", dot_product},    {"dp2a", dot_product}};
}

}  // namespace dscuda::server::emulated
