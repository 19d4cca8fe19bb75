// The SIMD video instructions, on two halves or four bytes, without operand selectors.
#include <algorithm>
#include <cstdlib>

#include "server/backend/emulated/instructions/lanewise.h"

namespace dscuda::server::emulated {
namespace {

using Function = s32 (*)(s32, s32);

// The op's immediate.
struct Form {
  u32 bits;
  bool signed_result : 1, signed_a : 1, signed_b : 1, saturates : 1, accumulates : 1;
  u32 unused : 27;
};

s32 part_of(u32 word, u32 shift, u32 bits, bool is_signed) {
  const u32 raised = word >> shift << (32 - bits);
  return is_signed ? static_cast<s32>(raised) >> (32 - bits) : static_cast<s32>(raised >> (32 - bits));
}

template <Function kFunction>
void evaluate(Warp& warp, const Op& op, Mask active) {
  const auto form = std::bit_cast<Form>(op.immediate);
  const s32 ones = (1 << form.bits) - 1, lowest = form.signed_result ? ~(ones >> 1) : 0;
  for_each_lane(active, [&](unsigned lane) {
    const auto in = [&](int i) { return warp.lanes<u32>(op.in[i])[lane]; };
    u32 result = form.accumulates ? in(2) : 0;
    for (u32 shift = 0; shift < 32; shift += form.bits) {
      s32 value = kFunction(part_of(in(0), shift, form.bits, form.signed_a),
                            part_of(in(1), shift, form.bits, form.signed_b));
      if (form.saturates) value = std::clamp(value, lowest, lowest + ones);
      result += form.accumulates ? static_cast<u32>(value) : static_cast<u32>(value & ones) << shift;
    }
    warp.lanes<u32>(op.out[0])[lane] = result;
  });
}

template <Function kFunction>
void packed(Decoder& d) {
  const Form form{d.opcode().back() == '2' ? 16U : 8U,
                  is_signed(d.take_type()),
                  is_signed(d.take_type()),
                  is_signed(d.take_type()),
                  d.take("sat"),
                  d.take("add")};
  d.emit_simple(evaluate<kFunction>, Type::u32, Type::u32, 3).immediate = std::bit_cast<s64>(form);
}

s32 sum(s32 a, s32 b) { return a + b; }
s32 difference(s32 a, s32 b) { return a - b; }
s32 distance(s32 a, s32 b) { return std::abs(a - b); }
s32 average(s32 a, s32 b) { return (a + b + (a + b >= 0)) >> 1; }
s32 minimum(s32 a, s32 b) { return std::min(a, b); }
s32 maximum(s32 a, s32 b) { return std::max(a, b); }

}  // namespace

Family packed_integer_instructions() {
  return {{"vadd2", packed<sum>},        {"vadd4", packed<sum>},          {"vsub2", packed<difference>},
          {"vsub4", packed<difference>}, {"vabsdiff2", packed<distance>}, {"vabsdiff4", packed<distance>},
          {"vavrg2", packed<average>},   {"vavrg4", packed<average>},     {"vmin2", packed<minimum>},
          {"vmin4", packed<minimum>},    {"vmax2", packed<maximum>},      {"vmax4", packed<maximum>}};
}

}  // namespace dscuda::server::emulated
