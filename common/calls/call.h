// The call table as types. Each forwarded row becomes a struct in dscuda::calls, from which the
// client encodes a Call and the server decodes one, so the two cannot disagree.
//
// Arguments travel in order, each padded to 8 bytes: a value, address or id as itself, `in` as what
// it points to, and `out` not at all. The answer is the outputs, end to end.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <string_view>
#include <tuple>

namespace dscuda::calls {

enum class Mode { local, cached, queued, blocking, unsupported };
enum class Effect { none, creates, changes, destroys };

enum class Kind {
  gpu,  // Always the one that the server has, whatever the client calls it.
  stream,
  event,
  module,
  function,
  variable,
  memory,
  mapping,
  mirror,
  array,
  array_level,  // An array that belongs to a mipmap.
  mipmap,
  view,
  graph,
};

struct Value {};
struct In {};  // Points to one object that holds no pointer.
struct Out {};
template <std::size_t kLengthArgument>
struct InArray {};
struct DeviceAddress {};
template <Kind>
struct Handle {};
template <Kind>
struct New {};

namespace detail {

template <class Function>
struct Signature;
template <class... Parameters>
struct Signature<CUresult(Parameters...)> {
  using Types = std::tuple<Parameters...>;
};

}  // namespace detail

#define DSCUDA_FORWARDED(name, id, mode, effect, ...)                   \
  struct name {                                                         \
    static constexpr std::string_view kName = #name;                    \
    static constexpr std::uint32_t kId = id;                            \
    static constexpr Mode kMode = Mode::mode;                           \
    static constexpr Effect kEffect = Effect::effect;                   \
    using Roles = std::tuple<__VA_ARGS__>;                              \
    using Types = detail::Signature<decltype(::name)>::Types;           \
    static_assert(std::tuple_size_v<Roles> == std::tuple_size_v<Types>, \
                  "the call table and cuda.h disagree about " #name);   \
  };
#include "common/calls/forwarded.inc"
#undef DSCUDA_FORWARDED

}  // namespace dscuda::calls
