// Makes a handler out of a function of one thread's values. The function's parameter and result
// types say how the op's registers are read and written; bool is a predicate.
#pragma once

#include <type_traits>
#include <utility>

#include "server/backend/emulated/instructions/instruction_set.h"
#include "server/backend/emulated/machine/vector_unit.h"
#include "server/backend/emulated/machine/warp.h"

namespace dscuda::server::emulated {

template <class T>
using Lane = std::conditional_t<(sizeof(T) < 4), u32, T>;

// Sets a register's active lanes to value(lane), which is evaluated for all. A whole warp's results
// go straight to the register: a copy would use narrower stores, which stall the next op's loads.
template <class T, class Value>
void assign(T* target, Mask active, Value value) {
  if (active == kAllLanes) [[likely]] {
    DSCUDA_INDEPENDENT_LANES
    for (unsigned i = 0; i < kLanes; ++i) target[i] = value(i);
    return;
  }
  DSCUDA_INDEPENDENT_LANES
  for (unsigned i = 0; i < kLanes; ++i) {
    using Bits = std::conditional_t<sizeof(T) == 8, u64, u32>;
    const Bits chosen = -Bits{(active & kLaneBit[i]) != 0};
    target[i] = std::bit_cast<T>((std::bit_cast<Bits>(T{value(i)}) & chosen) |
                                 (std::bit_cast<Bits>(target[i]) & ~chosen));
  }
}

template <class T>
void broadcast(T* target, std::type_identity_t<T> value, Mask active) {
  assign(target, active, [value](unsigned) { return value; });
}

inline void commit(Mask& predicate, Mask results, Mask active) {
  predicate = (predicate & ~active) | (results & active);
}

namespace detail {

template <class T>
struct Source {
  const Lane<T>* lanes;
  Source(const Warp& warp, Ref ref) : lanes(warp.lanes<Lane<T>>(ref)) {}
  T operator[](unsigned lane) const { return static_cast<T>(lanes[lane]); }
};

template <>
struct Source<bool> {
  Mask bits;
  Source(const Warp& warp, Ref ref) : bits(warp.predicate(ref)) {}
  bool operator[](unsigned lane) const { return (bits & kLaneBit[lane]) != 0; }
};

template <class F, class Signature>
struct Lanewise;

template <class F, class R, class... A>
struct Lanewise<F, R (F::*)(A...) const> {
  // A predicate result is inverted where the op's immediate has ones.
  static void apply_to_all(Warp& warp, const Op& op, Mask active, Source<A>... sources) {
    if constexpr (std::is_same_v<R, bool>) {
      Mask results = 0;
      for (unsigned i = 0; i < kLanes; ++i) results |= -Mask{F{}(sources[i]...)} & kLaneBit[i];
      commit(warp.predicate(op.out[0]), results ^ static_cast<Mask>(op.immediate), active);
    } else {
      assign(warp.lanes<Lane<R>>(op.out[0]), active,
             [=](unsigned i) { return static_cast<Lane<R>>(F{}(sources[i]...)); });
    }
  }

  // NOLINTBEGIN(bugprone-signed-char-misuse): an s8 is a number, and its sign is extended.
  static void apply_to_active(Warp& warp, const Op& op, Mask active, Source<A>... sources) {
    auto* target = warp.lanes<Lane<R>>(op.out[0]);
    for_each_lane(active, [&](unsigned i) { target[i] = static_cast<Lane<R>>(F{}(sources[i]...)); });
  }
  // NOLINTEND(bugprone-signed-char-misuse)

  template <auto Apply, std::size_t... I>
  static void call(Warp& warp, const Op& op, Mask active, std::index_sequence<I...>) {
    Apply(warp, op, active, Source<A>(warp, op.in[I])...);
  }

  static void scalar(Warp& warp, const Op& op, Mask active) {
    call<apply_to_active>(warp, op, active, std::index_sequence_for<A...>());
  }
  static void plain(Warp& warp, const Op& op, Mask active) {
    call<apply_to_all>(warp, op, active, std::index_sequence_for<A...>());
  }
  DSCUDA_WIDE_VECTORS static void wide(Warp& warp, const Op& op, Mask active) {
    call<apply_to_all>(warp, op, active, std::index_sequence_for<A...>());
  }
};

}  // namespace detail

// For common functions that vectorise. They also run on the leftovers in inactive lanes.
template <class F>
Handler lanewise(F) {
  using Handlers = detail::Lanewise<F, decltype(&F::operator())>;
  return has_wide_vectors() ? Handlers::wide : Handlers::plain;
}

// For the rest.
template <class F>
Handler each_lane(F) {
  return detail::Lanewise<F, decltype(&F::operator())>::scalar;
}

// These call `make` with a value of the C++ type that stands for `type`, and refuse other types.

template <class Make>
Handler with_integer(Type type, Make make) {
  // clang-format off
  switch (type) {
    case Type::b16: case Type::u16: return make(u16{});
    case Type::b32: case Type::u32: return make(u32{});
    case Type::b64: case Type::u64: return make(u64{});
    case Type::s16: return make(s16{});
    case Type::s32: return make(s32{});
    case Type::s64: return make(s64{});
    default: refuse("its type");
  }
  // clang-format on
}

// Where the low bits of the result depend on no higher bit and no sign.
template <class Make>
Handler with_word(Type type, Make make) {
  if (type == Type::pred || type == Type::b128) refuse("its type");
  return size_of(type) == 8 ? make(u64{}) : make(u32{});
}

template <class Make>
Handler with_float(Type type, Make make) {
  if (!is_float(type)) refuse("its type");
  return type == Type::f64 ? make(double{}) : make(float{});
}

// A GPU's single-precision results have only one NaN.
template <class T>
T canonical(T value) {
  if constexpr (std::is_same_v<T, float>)
    return value == value ? value : std::bit_cast<float>(0x7fffffff);  // NOLINT(misc-redundant-expression)
  return value;
}

}  // namespace dscuda::server::emulated
