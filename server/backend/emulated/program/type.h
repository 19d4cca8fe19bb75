// PTX's fundamental types.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace dscuda::server::emulated {

// clang-format off
enum class Type : std::uint8_t {
  b8, b16, b32, b64, u8, u16, u32, u64, s8, s16, s32, s64,
  f32, f64, f16, f16x2, bf16, bf16x2, tf32, e4m3x2, e5m2x2, u16x2, s16x2, b128, pred,
};
// clang-format on

std::optional<Type> type_named(std::string_view name);
unsigned size_of(Type type);

constexpr bool is_integer(Type type) { return type <= Type::s64; }
constexpr bool is_signed(Type type) { return type >= Type::s8 && type <= Type::s64; }
constexpr bool is_half(Type type) { return type >= Type::f16 && type <= Type::bf16x2; }
constexpr bool is_float(Type type) { return type == Type::f32 || type == Type::f64; }

}  // namespace dscuda::server::emulated
