// A function, decoded for execution.
//
// An instruction becomes one or a few Ops, each a call that does one thing for a whole warp, so
// the cost of interpreting is paid once for 32 threads and the work itself vectorises. A register
// holds its 32 lanes side by side: 8 bytes each for 64-bit types, 4 bytes each for narrower ones
// (the bits above the type's width mean nothing), or one bit each for a predicate.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace dscuda::server::emulated {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s8 = std::int8_t;
using s16 = std::int16_t;
using s32 = std::int32_t;
using s64 = std::int64_t;

constexpr unsigned kLanes = 32;
using Mask = u32;
constexpr Mask kAllLanes = ~Mask{0};

// Where the other state spaces appear among generic addresses; the low half of such an address is
// its offset. Linux maps nothing this low unless asked to.
constexpr u64 kSharedWindow = u64{0x10} << 32;
constexpr u64 kLocalWindow = u64{0x11} << 32;
constexpr u64 kParameterWindow = u64{0x12} << 32;
constexpr u64 kFunctionWindow = u64{0x13} << 32;
constexpr u64 window_of(u64 address) { return address >> 32 << 32; }

// A byte offset into the frame's registers or, with its lowest bit set, into Code::constants.
enum class Ref : u32 {};

// The unit in which registers and memories are allocated.
struct alignas(64) Row {
  std::byte bytes[64];
};

class Warp;
struct Op;
struct Routine;
using Handler = void (*)(Warp&, const Op&, Mask active);

enum class Flow : u8 {
  next,        // Runs the handler.
  branch,      // To the op numbered `immediate`.
  call,        // Code::calls[immediate]; in[0] is the target if the call is indirect.
  leave,       // Returns from the function.
  exit,        // Ends the thread.
  barrier,     // Waits for the block. in: number, thread count, predicate.
  collective,  // Waits for the lanes in in[0], publishes in[1], then runs the handler.
};

// How a memory op turns in[0] + immediate into a generic address.
enum class Space : u8 { generic, global, shared, local, frame };

enum class BarrierKind : u8 { sync, arrive, count, all, any };

struct Op {
  Handler run = nullptr;
  Flow flow = Flow::next;
  bool guarded = false;
  Space space = Space::generic;
  bool narrow_address = false;  // in[0] has 32-bit lanes.
  Ref guard{};
  Mask guard_inversion = 0;
  u32 line = 0;
  s64 immediate = 0;
  std::array<Ref, 4> out{};
  std::array<Ref, 6> in{};
};

// Part of a thread's stack frame, or of a kernel's parameters.
struct Slot {
  u32 offset = 0;
  u32 size = 0;
};

struct CallSite {
  Routine* callee = nullptr;  // Null if indirect.
  std::vector<Slot> arguments;
  std::vector<Slot> results;
};

struct Code {
  std::string name;
  std::vector<Op> ops;
  std::vector<Row> constants;
  std::vector<CallSite> calls;
  std::vector<std::string> refusals;
  std::vector<Slot> parameters;
  std::vector<Slot> results;
  u32 register_bytes = 0;
  u32 frame_bytes = 0;
  u32 frame_alignment = 16;
};

}  // namespace dscuda::server::emulated
