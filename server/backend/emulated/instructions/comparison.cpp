// Comparison and selection.
#include <cmath>

#include "server/backend/emulated/instructions/lanewise.h"
#include "server/backend/emulated/instructions/small_float.h"

namespace dscuda::server::emulated {
namespace {

// Every relation is one of these, with its operands swapped or its result inverted.
enum class Test { equal, less, less_or_equal, different, unordered };

struct Relation {
  std::string_view name;
  Test test;
  bool swapped;
  bool inverted;
};

constexpr Relation kRelations[] = {
    {"eq", Test::equal, false, false},         {"ne", Test::different, false, false},
    {"lt", Test::less, false, false},          {"le", Test::less_or_equal, false, false},
    {"gt", Test::less, true, false},           {"ge", Test::less_or_equal, true, false},
    {"lo", Test::less, false, false},          {"ls", Test::less_or_equal, false, false},
    {"hi", Test::less, true, false},           {"hs", Test::less_or_equal, true, false},
    {"equ", Test::different, false, true},     {"neu", Test::equal, false, true},
    {"ltu", Test::less_or_equal, true, true},  {"leu", Test::less, true, true},
    {"gtu", Test::less_or_equal, false, true}, {"geu", Test::less, false, true},
    {"num", Test::unordered, false, true},     {"nan", Test::unordered, false, false}};

Handler test_of(Test test, Type type) {
  const auto make = [&]<class T>(T) -> Handler {
    if (test == Test::equal) return lanewise([](T a, T b) { return a == b; });
    if (test == Test::less) return lanewise([](T a, T b) { return a < b; });
    if (test == Test::less_or_equal) return lanewise([](T a, T b) { return a <= b; });
    if constexpr (std::is_floating_point_v<T>) {
      if (test == Test::unordered) return lanewise([](T a, T b) { return std::isunordered(a, b); });
      return lanewise([](T a, T b) { return std::islessgreater(a, b); });
    }
    refuse("its type");
  };
  return is_float(type) ? with_float(type, make) : with_integer(type, make);
}

// The comparison of operands 1 and 2, and its combination with the predicate in operand 3.
class Comparison {
 public:
  Comparison(Decoder& d, Type type)
      : d_(d),
        type_(type),
        relation_(take_relation(d)),
        flush_(d.take("ftz")),
        logic_(d.take_one_of({"and", "or", "xor"})) {
    if (is_integer(type) && relation_.test == Test::different) relation_ = {"ne", Test::equal, false, true};
  }

  bool is_pair() const { return type_ == Type::f16x2 || type_ == Type::bf16x2; }

  void emit(Ref out, bool upper = false, bool inverted = false) {
    Ref a = read(1, upper), b = read(2, upper);
    if (relation_.swapped) std::swap(a, b);
    const Ref result = logic_ < 0 ? out : d_.temporary();
    d_.emit(test_of(relation_.test, is_half(type_) ? Type::f32 : type_), result, {a, b}).immediate =
        relation_.inverted != inverted ? kAllLanes : 0;
    if (logic_ >= 0)
      d_.emit(predicate_logic(static_cast<Logic>(logic_)), out, {result, d_.read(3, Type::pred)});
  }

  Ref compute(bool upper) {
    const Ref out = d_.temporary();
    emit(out, upper);
    return out;
  }

 private:
  static Relation take_relation(Decoder& d) {
    for (const Relation& relation : kRelations) {
      if (d.take(relation.name)) return relation;
    }
    refuse("its relation");
  }

  Ref read(std::size_t index, bool upper) {
    Ref value = d_.read(index, type_);
    if (!is_half(type_)) return flush_ ? d_.compute(flush_subnormal(type_), {value}) : value;
    if (flush_) {
      value = d_.compute(each_lane([](u32 pair) {
                           const SmallFloat format = SmallFloat::of(Type::f16);
                           return format.flush_subnormal(pair & 0xffff) | format.flush_subnormal(pair >> 16)
                                                                              << 16;
                         }),
                         {value});
    }
    return half_to_float(d_, value, type_, upper);
  }

  Decoder& d_;
  Type type_;
  Relation relation_;
  bool flush_;
  int logic_;
};

void set_predicate(Decoder& d) {
  Comparison comparison(d, d.take_type());
  const ptx::Operand& out = d.operand(0);
  if (out.kind != ptx::Operand::Kind::pair) return comparison.emit(d.write(out, Type::pred));
  const Ref first = comparison.compute(false);
  comparison.emit(d.write(out.items[1], Type::pred), comparison.is_pair(), !comparison.is_pair());
  d.emit(copy_of(Type::pred), d.write(out.items[0], Type::pred), {first});
}

void set(Decoder& d) {
  const Type result = d.take_type();
  Comparison comparison(d, d.take_type());
  if (size_of(result) != 2 && size_of(result) != 4) refuse("its type");
  const u32 truth = is_half(result)       ? SmallFloat::of(result).encode(1)
                    : result == Type::f32 ? std::bit_cast<u32>(1.0F)
                                          : ~0U;
  const Ref lower = comparison.compute(false);
  if (comparison.is_pair()) {
    d.emit(each_lane([](bool low, bool high, u32 one) { return (low ? one : 0) | (high ? one << 16 : 0); }),
           d.write(0, result), {lower, comparison.compute(true), d.constant(truth & 0xffff, Type::u32)});
  } else {
    d.emit(selection(result), d.write(0, result),
           {d.constant(truth, Type::u32), d.constant(0, Type::u32), lower});
  }
}

void select(Decoder& d) {
  const Type type = d.take_type();
  d.emit(selection(type), d.write(0, type), {d.read(1, type), d.read(2, type), d.read(3, Type::pred)});
}

void select_by_sign(Decoder& d) {
  const Type type = d.take_type(), sign_type = d.take_type();
  Ref sign = d.read(3, sign_type);
  if (d.take("ftz")) sign = d.compute(flush_subnormal(sign_type), {sign});
  const Ref first = d.compute(test_of(Test::less_or_equal, sign_type), {d.constant(0, sign_type), sign});
  d.emit(selection(type), d.write(0, type), {d.read(1, type), d.read(2, type), first});
}

}  // namespace

Handler selection(Type type) {
  return with_word(type,
                   []<class T>(T) { return lanewise([](T a, T b, bool first) { return first ? a : b; }); });
}

Handler comparison_with_zero() {
  return lanewise([](u64 a) { return a != 0; });
}

Family comparison_instructions() {
  return {{"setp", set_predicate}, {"set", set}, {"selp", select}, {"slct", select_by_sign}};
}

}  // namespace dscuda::server::emulated
