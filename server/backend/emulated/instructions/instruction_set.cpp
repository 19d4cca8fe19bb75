#include "server/backend/emulated/instructions/instruction_set.h"

namespace dscuda::server::emulated {
namespace {

Family untyped_families() {
  Family all;
  for (Family family :
       {atomic_instructions(), bit_instructions(), collective_instructions(), comparison_instructions(),
        control_instructions(), conversion_instructions(), integer_instructions(), memory_instructions(),
        async_copy_instructions(), packed_integer_instructions(), texture_instructions()}) {
    all.merge(family);
  }
  return all;
}

bool emit_from(const Family& family, Decoder& decoder) {
  const auto found = family.find(decoder.opcode());
  if (found != family.end()) found->second(decoder);
  return found != family.end();
}

}  // namespace

void emit_instruction(Decoder& decoder) {
  // Never destroyed: a kernel may still be decoding while the process exits.
  static const auto& floats = *new Family(float_instructions());
  static const auto& halves = *new Family(half_instructions());
  static const auto& others = *new Family(untyped_families());
  const Type type = decoder.next_type().value_or(Type::b32);
  if (is_float(type) && emit_from(floats, decoder)) return;
  if (is_half(type) && emit_from(halves, decoder)) return;
  if (!emit_from(others, decoder)) refuse();
}

}  // namespace dscuda::server::emulated
