// The value of a number written in PTX.
#pragma once

#include <bit>

#include "preprocessor/ptx/syntax.h"
#include "server/backend/emulated/program/code.h"
#include "server/backend/emulated/program/type.h"

namespace dscuda::server::emulated {

// Its bits as a `type`. Empty if the operand is no number, or no number of that kind.
inline std::optional<u64> literal_bits(const ptx::Operand& operand, Type type) {
  using Kind = ptx::Operand::Kind;
  double real = 0;
  switch (operand.kind) {
    case Kind::integer:
      if (!is_float(type)) return operand.value;
      real = static_cast<double>(static_cast<s64>(operand.value));
      break;
    case Kind::float32:
      if (size_of(type) == 4) return operand.value;
      real = std::bit_cast<float>(static_cast<u32>(operand.value));
      break;
    case Kind::float64:
      real = std::bit_cast<double>(operand.value);
      break;
    default:
      return std::nullopt;
  }
  if (type == Type::f64 || type == Type::b64) return std::bit_cast<u64>(real);
  if (type == Type::f32 || type == Type::b32) return std::bit_cast<u32>(static_cast<float>(real));
  return std::nullopt;
}

}  // namespace dscuda::server::emulated
