#include "server/backend/emulated/program/type.h"

#include <iterator>

namespace dscuda::server::emulated {
namespace {

struct Description {
  std::string_view name;
  unsigned size;
};

// In the order of Type.
constexpr Description kTypes[] = {{"b8", 1},     {"b16", 2},   {"b32", 4},    {"b64", 8},   {"u8", 1},
                                  {"u16", 2},    {"u32", 4},   {"u64", 8},    {"s8", 1},    {"s16", 2},
                                  {"s32", 4},    {"s64", 8},   {"f32", 4},    {"f64", 8},   {"f16", 2},
                                  {"f16x2", 4},  {"bf16", 2},  {"bf16x2", 4}, {"tf32", 4},  {"e4m3x2", 2},
                                  {"e5m2x2", 2}, {"u16x2", 4}, {"s16x2", 4},  {"b128", 16}, {"pred", 1}};
static_assert(std::size(kTypes) == static_cast<std::size_t>(Type::pred) + 1);

}  // namespace

std::optional<Type> type_named(std::string_view name) {
  for (std::size_t i = 0; i < std::size(kTypes); ++i) {
    if (kTypes[i].name == name) return static_cast<Type>(i);
  }
  return std::nullopt;
}

unsigned size_of(Type type) { return kTypes[static_cast<std::size_t>(type)].size; }

}  // namespace dscuda::server::emulated
