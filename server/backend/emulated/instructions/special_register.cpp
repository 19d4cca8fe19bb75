// %tid, %clock and their like.
#include <fmt/core.h>

#include <chrono>

#include "server/backend/emulated/device/specification.h"
#include "server/backend/emulated/instructions/lanewise.h"
#include "server/backend/emulated/machine/block.h"

namespace dscuda::server::emulated {
namespace {

u32 along(const Extent& extent, s64 axis) { return axis == 0 ? extent.x : axis == 1 ? extent.y : extent.z; }

// Read maps the warp, and the axis in the op's immediate, to a value that all lanes share.
template <class Read>
Handler uniform(Read) {
  return [](Warp& warp, const Op& op, Mask active) {
    broadcast(warp.lanes<u64>(op.out[0]), Read()(warp, op.immediate), active);
  };
}

template <class Read>
Handler by_lane(Read) {
  return [](Warp& warp, const Op& op, Mask active) {
    for_each_lane(active, [&](unsigned lane) { warp.lanes<u64>(op.out[0])[lane] = Read()(lane); });
  };
}

void read_thread_index(Warp& warp, const Op& op, Mask active) {
  const Extent size = warp.block().launch().block;
  Extent index = warp.thread_index(0);
  u64 values[kLanes];
  for (u64& value : values) {
    value = along(index, op.immediate);
    if (++index.x < size.x) continue;
    index.x = 0;
    if (++index.y == size.y) index = {0, 0, index.z + 1};
  }
  assign(warp.lanes<u64>(op.out[0]), active, [&](unsigned lane) { return values[lane]; });
}

// One tick is a nanosecond. A thread that watches the clock is waiting.
u64 read_clock(Warp& warp) {
  static_assert(kClockKilohertz == 1'000'000);
  warp.note_poll();
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Handler reader_of(std::string_view name) {
  if (name == "%tid") return read_thread_index;
  if (name == "%ntid")
    return uniform([](Warp& w, s64 axis) { return along(w.block().launch().block, axis); });
  if (name == "%ctaid" || name == "%clusterid")
    return uniform([](Warp& w, s64 axis) { return along(w.block().index(), axis); });
  if (name == "%nctaid" || name == "%nclusterid")
    return uniform([](Warp& w, s64 axis) { return along(w.block().launch().grid, axis); });
  if (name == "%laneid") return by_lane([](u32 lane) { return lane; });
  if (name == "%lanemask_eq") return by_lane([](u32 lane) { return 1U << lane; });
  if (name == "%lanemask_lt") return by_lane([](u32 lane) { return (1U << lane) - 1; });
  if (name == "%lanemask_le") return by_lane([](u32 lane) { return (2U << lane) - 1; });
  if (name == "%lanemask_ge") return by_lane([](u32 lane) { return ~0U << lane; });
  if (name == "%lanemask_gt") return by_lane([](u32 lane) { return ~1U << lane; });
  if (name == "%warpid") return uniform([](Warp& w, s64) { return w.index(); });
  if (name == "%smid") return uniform([](Warp& w, s64) { return w.block().multiprocessor(); });
  if (name == "%gridid") return uniform([](Warp& w, s64) { return w.block().launch().serial; });
  if (name == "%envreg1")
    return uniform([](Warp& w, s64) { return w.block().launch().grid_workspace >> 32; });
  if (name == "%envreg2")
    return uniform([](Warp& w, s64) -> u32 { return w.block().launch().grid_workspace; });
  if (name == "%dynamic_smem_size")
    return uniform([](Warp& w, s64) { return w.block().launch().dynamic_shared_bytes; });
  if (name == "%total_smem_size" || name == "%aggr_smem_size") {
    return uniform([](Warp& w, s64) { return w.block().shared_bytes() - kReservedSharedBytes; });
  }
  if (name == "%clock" || name == "%globaltimer_lo")
    return uniform([](Warp& w, s64) -> u32 { return read_clock(w); });
  if (name == "%clock64" || name == "%globaltimer")
    return uniform([](Warp& w, s64) { return read_clock(w); });
  if (name == "%clock_hi" || name == "%globaltimer_hi")
    return uniform([](Warp& w, s64) { return read_clock(w) >> 32; });
  return nullptr;
}

std::optional<u64> constant_of(std::string_view name) {
  if (name == "%nsmid") return kMultiprocessors;
  if (name == "%nwarpid") return kMaxThreadsPerMultiprocessor / kLanes;
  if (name == "%cluster_nctaid" || name == "%cluster_nctarank") return 1;
  if (name == "%reserved_smem_offset_end" || name == "%reserved_smem_offset_cap") return kReservedSharedBytes;
  if (name == "%reserved_smem_offset_1") return kReservedSharedBytes / 4;
  if (name == "%reserved_smem_offset_0" || name == "%reserved_smem_offset_begin" ||
      name == "%cluster_ctaid" || name == "%cluster_ctarank" || name == "%is_explicit_cluster" ||
      name.starts_with("%envreg")) {
    return 0;
  }
  return std::nullopt;
}

}  // namespace

Ref special_register(Decoder& d, const std::string& name) {
  std::string_view stem = name;
  s64 axis = 0;
  if (stem.ends_with(".x") || stem.ends_with(".y") || stem.ends_with(".z")) {
    axis = stem.back() - 'x';
    stem.remove_suffix(2);
  }
  if (const Handler reader = reader_of(stem)) {
    Op& op = d.emit(reader, d.temporary());
    op.immediate = axis;
    return op.out[0];
  }
  const auto value = constant_of(stem);
  if (!value) refuse(fmt::format("{} is unknown", name));
  return d.constant(*value, Type::u64);
}

}  // namespace dscuda::server::emulated
