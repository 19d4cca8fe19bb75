#include "server/backend/emulated/machine/access.h"

#include <fmt/core.h>

#include "server/backend/emulated/machine/block.h"
#include "server/backend/emulated/machine/vector_unit.h"

namespace dscuda::server::emulated {
namespace {

// A range of generic addresses and where it lies in the host. Only stacks differ by lane.
struct Segment {
  Region region;
  std::byte* host = nullptr;
  u32 lane_stride = 0;
};

Segment segment_of(Warp& warp, u64 address, Access access) {
  Block& block = warp.block();
  switch (window_of(address)) {
    case kSharedWindow:
      return {{kSharedWindow, block.shared_bytes()}, block.shared()};
    case kLocalWindow:
      return {{kLocalWindow, warp.stack_bytes()}, warp.stack(0), warp.stack_bytes()};
    case kParameterWindow: {
      const std::vector<Row>& rows = block.launch().parameters;
      if (access == Access::write) return {};
      return {{kParameterWindow, rows.size() * sizeof(Row)},
              reinterpret_cast<std::byte*>(const_cast<Row*>(rows.data()))};
    }
    default:
      const Region region = block.region_of(address);
      return {region, host_pointer(region.begin)};
  }
}

[[noreturn, gnu::noinline]] void fail(const Warp& warp, const Op& op, unsigned lane, u64 address, u64 size,
                                      Access access, CUresult status) {
  const u64 window = window_of(address);
  const bool windowed = window == kSharedWindow || window == kLocalWindow;
  warp.fault(status, op, lane,
             fmt::format("{} {} of {} bytes at {}address {:#x}",
                         status == CUDA_ERROR_MISALIGNED_ADDRESS ? "misaligned" : "illegal",
                         access == Access::read ? "read" : "write", size,
                         window == kSharedWindow  ? "shared "
                         : window == kLocalWindow ? "local "
                                                  : "",
                         windowed ? address - window : address));
}

// Shared and local addresses have 32 bits, and their arithmetic wraps.
struct Addressing {
  u64 offset, mask, window;

  Addressing(const Warp& warp, const Op& op)
      : offset(op.immediate + u64{op.space == Space::frame ? warp.frame_base() : 0}),
        mask(op.space >= Space::shared ? 0xffffffff : ~u64{0}),
        window(op.space == Space::shared  ? kSharedWindow
               : op.space > Space::shared ? kLocalWindow
                                          : 0) {}

  u64 operator()(u64 base) const { return ((base + offset) & mask) | window; }
};

// Checks the whole warp against the first active lane's segment, which nearly always holds all.
template <class Base>
bool resolve_lanes(Warp& warp, const Op& op, Mask active, u32 size, Access access, Pointers& pointers) {
  const Base* bases = warp.lanes<Base>(op.in[0]);
  const Addressing addressing(warp, op);
  const Base first_base = bases[std::countr_zero(active)];
  const u64 first = addressing(first_base);
  const Segment segment = segment_of(warp, first, access);
  if (segment.region.holds(first, size) && (first & (size - 1)) == 0) {
    Base chosen[kLanes];
    if (active != kAllLanes) {
      for (unsigned i = 0; i < kLanes; ++i) chosen[i] = bases[i];
      for (unsigned i = 0; i < kLanes; ++i) chosen[i] = active & kLaneBit[i] ? chosen[i] : first_base;
      bases = chosen;
    }
    Base differences = 0;
    for (unsigned i = 0; i < kLanes; ++i) differences |= bases[i] ^ first_base;
    if (differences == 0 && segment.lane_stride == 0 && access == Access::read) {
      pointers[0] = segment.host + (first - segment.region.begin);
      return true;
    }
    const u64 last = segment.region.size - size, host = reinterpret_cast<u64>(segment.host);
    u64 signs = 0, results[kLanes];
    for (unsigned i = 0; i < kLanes; ++i) {
      const u64 offset = addressing(bases[i]) - segment.region.begin;
      signs |= offset | (last - offset);
      results[i] = host + offset;
    }
    if (segment.lane_stride != 0) {
      for (unsigned i = 0; i < kLanes; ++i) results[i] += i * segment.lane_stride;
    }
    if (static_cast<s64>(signs) >= 0 && (differences & (size - 1)) == 0) {
      for (unsigned i = 0; i < kLanes; ++i) pointers[i] = host_pointer(results[i]);
      return false;
    }
  }
  for_each_lane(active, [&](unsigned lane) {
    pointers[lane] = translate(warp, op, lane, generic_address(warp, op, lane), size, size, access);
  });
  return false;
}

bool resolve_plainly(Warp& warp, const Op& op, Mask active, u32 size, Access access, Pointers& pointers) {
  return op.narrow_address ? resolve_lanes<u32>(warp, op, active, size, access, pointers)
                           : resolve_lanes<u64>(warp, op, active, size, access, pointers);
}

DSCUDA_WIDE_VECTORS bool resolve_widely(Warp& warp, const Op& op, Mask active, u32 size, Access access,
                                        Pointers& pointers) {
  return resolve_plainly(warp, op, active, size, access, pointers);
}

}  // namespace

[[gnu::noinline]] std::byte* translate(Warp& warp, const Op& op, unsigned lane, u64 address, u64 size,
                                       u32 alignment, Access access) {
  if ((address & (alignment - 1)) != 0)
    fail(warp, op, lane, address, size, access, CUDA_ERROR_MISALIGNED_ADDRESS);
  const Segment segment = segment_of(warp, address, access);
  if (!segment.region.holds(address, size)) {
    // A bulk copy may run from one mapping into the next.
    if (warp.block().resources().memory.covers(address, size)) return host_pointer(address);
    fail(warp, op, lane, address, size, access, CUDA_ERROR_ILLEGAL_ADDRESS);
  }
  return segment.host + (address - segment.region.begin) + lane * segment.lane_stride;
}

u64 generic_address(const Warp& warp, const Op& op, unsigned lane) {
  return Addressing(
      warp, op)(op.narrow_address ? warp.lanes<u32>(op.in[0])[lane] : warp.lanes<u64>(op.in[0])[lane]);
}

bool resolve(Warp& warp, const Op& op, Mask active, u32 size, Access access, Pointers& pointers) {
  return (has_wide_vectors() ? resolve_widely : resolve_plainly)(warp, op, active, size, access, pointers);
}

}  // namespace dscuda::server::emulated
