// cp.async and mbarrier. A copy is done at once, so there is never one to wait for.
#include <algorithm>
#include <cstring>

#include "server/backend/emulated/instructions/lanewise.h"
#include "server/backend/emulated/machine/access.h"

namespace dscuda::server::emulated {
namespace {

using Named = Decoder::Named;

// An mbarrier object. Its layout is opaque to programs, and only its block's host thread uses it.
struct MemoryBarrier {
  u64 phase : 1;
  u64 expected : 20;
  s64 pending : 21;
  s64 bytes_pending : 22;

  void complete_if_due() {
    if (pending != 0 || bytes_pending != 0) return;
    phase = !phase;
    pending = expected;
  }
};
static_assert(sizeof(MemoryBarrier) == 8);

MemoryBarrier& barrier_at(Warp& warp, const Op& op, unsigned lane) {
  return *reinterpret_cast<MemoryBarrier*>(
      translate(warp, op, lane, generic_address(warp, op, lane), 8, 8, Access::write));
}

void initialize(Warp& warp, const Op& op, Mask active) {
  for_each_lane(active, [&](unsigned lane) {
    const u32 count = warp.lanes<u32>(op.in[1])[lane];
    barrier_at(warp, op, lane) = {0, count, count, 0};
  });
}

// in: arrivals, bytes expected, arrivals dropped for good. out: the state before.
void update(Warp& warp, const Op& op, Mask active) {
  for_each_lane(active, [&](unsigned lane) {
    MemoryBarrier& barrier = barrier_at(warp, op, lane);
    const auto before = std::bit_cast<u64>(barrier);
    barrier.pending -= warp.lanes<u32>(op.in[1])[lane];
    barrier.bytes_pending += warp.lanes<s32>(op.in[2])[lane];
    barrier.expected -= warp.lanes<u32>(op.in[3])[lane];
    barrier.complete_if_due();
    warp.lanes<u64>(op.out[0])[lane] = before;
  });
}

// The lowest bit of a state is its phase, so this serves for states and parities alike.
void test(Warp& warp, const Op& op, Mask active) {
  Mask completed = 0;
  for_each_lane(active, [&](unsigned lane) {
    completed |= Mask{barrier_at(warp, op, lane).phase != (warp.lanes<u64>(op.in[1])[lane] & 1)} << lane;
  });
  commit(warp.predicate(op.out[0]), completed, active);
  if (completed != active) warp.note_poll();
}

struct Update {
  std::optional<Ref> arrivals, bytes, dropped, state;
};

void emit_update(Decoder& d, const Decoder::Address& address, const Update& change) {
  const Ref zero = d.constant(0, Type::u32), state = change.state.value_or(d.temporary());
  Op& op = d.emit_access(update, address);
  op.in = {address.base, change.arrivals.value_or(zero), change.bytes.value_or(zero),
           change.dropped.value_or(zero)};
  op.out[0] = state;
}

Ref negated(Decoder& d, Ref value) {
  return d.compute(each_lane([](u32 a) { return -a; }), {value});
}

void emit_arrival(Decoder& d, const Decoder::Address& address, bool drops) {
  d.take("noComplete");
  Update change{.arrivals = d.constant(1, Type::u32), .state = d.write(0, Type::b64)};
  if (d.operand_count() > 2) (d.take("expect_tx") ? change.bytes : change.arrivals) = d.read(2, Type::u32);
  if (drops) change.dropped = change.arrivals;
  emit_update(d, address, change);
}

void memory_barrier(Decoder& d) {
  d.take_type();
  take_memory_order(d);
  const Named space = d.take_space();
  if (const int form = d.take_one_of({"arrive", "arrive_drop"}); form >= 0) {
    emit_arrival(d, d.address(d.operand(1), space), form == 1);
  } else if (d.take_one_of({"test_wait", "try_wait"}) >= 0) {
    d.take("parity");
    const Ref phase = d.read(2, Type::u64), out = d.write(0, Type::pred);
    Op& op = d.emit_access(test, d.address(d.operand(1), space));
    op.in[1] = phase;
    op.out[0] = out;
  } else if (d.take("pending_count")) {
    d.emit_simple(each_lane([](u64 state) -> u32 { return std::bit_cast<MemoryBarrier>(state).pending; }),
                  Type::u32, Type::b64, 1);
  } else if (d.take("init")) {
    const Ref count = d.read(1, Type::u32);
    d.emit_access(initialize, d.address(d.operand(0), space)).in[1] = count;
  } else if (d.take("expect_tx")) {
    emit_update(d, d.address(d.operand(0), space), {.bytes = d.read(1, Type::u32)});
  } else if (d.take("complete_tx")) {
    emit_update(d, d.address(d.operand(0), space), {.bytes = negated(d, d.read(1, Type::u32))});
  } else if (!d.take("inval")) {
    refuse();
  }
}

void locate(Warp& warp, const Op& op, Mask active) {
  for_each_lane(active,
                [&](unsigned lane) { warp.lanes<u64>(op.out[0])[lane] = generic_address(warp, op, lane); });
}

// in: destination, source, bytes to write, bytes of them to read. The rest are zeros.
void copy_bytes(Warp& warp, const Op& op, Mask active) {
  for_each_lane(active, [&](unsigned lane) {
    const u32 size = warp.lanes<u32>(op.in[2])[lane],
              present = std::min(warp.lanes<u32>(op.in[3])[lane], size);
    if (size == 0) return;
    const auto pointer = [&](int input, u32 bytes, Access access) {
      return translate(warp, op, lane, warp.lanes<u64>(op.in[input])[lane], bytes, op.immediate, access);
    };
    std::byte* to = pointer(0, size, Access::write);
    if (present > 0) std::memmove(to, pointer(1, present, Access::read), present);
    std::memset(to + present, 0, size - present);
  });
}

void emit_copy(Decoder& d, bool to_shared, Ref size, Ref present, u64 alignment) {
  const auto generic = [&](std::size_t index, bool shared) {
    const Ref address = d.temporary();
    return d.emit_access(locate, d.address(d.operand(index), shared ? Named::shared : Named::global)).out[0] =
               address;
  };
  if (d.take_space() != Named::global || d.take_space() != Named::shared) refuse("its state spaces");
  d.emit(copy_bytes, {}, {generic(0, to_shared), generic(1, !to_shared), size, present}).immediate =
      static_cast<s64>(alignment);
}

void copy(Decoder& d) {
  if (!d.take("async") || d.has("tensor")) refuse();
  const bool bulk = d.take("bulk"), hinted = d.take("L2::cache_hint");
  if (d.take_one_of({"commit_group", "wait_group", "wait_all", "prefetch"}) >= 0)
    return d.ignore_prefixed("");
  if (d.take("mbarrier")) {
    d.take("arrive");
    d.take_type();
    const Decoder::Address address = d.address(d.operand(0), d.take_space());
    if (d.take("noinc")) emit_update(d, address, {.arrivals = d.constant(1, Type::u32)});
    return;
  }
  const Ref size = d.read(2, Type::u32);
  if (bulk) {
    const bool signals = d.take_one_of({"mbarrier::complete_tx::bytes", "bulk_group"}) == 0;
    emit_copy(d, signals, size, size, 16);
    if (signals) emit_update(d, d.address(d.operand(3), Named::shared), {.bytes = negated(d, size)});
    return;
  }
  d.take_one_of({"ca", "cg"});
  d.ignore_prefixed("L2::");
  const u64 bytes = d.operand(2).value;
  if (bytes != 4 && bytes != 8 && bytes != 16) refuse("its size");
  emit_copy(d, true, size, d.operand_count() - hinted > 3 ? d.read(3, Type::u32) : size, bytes);
}

}  // namespace

Family async_copy_instructions() { return {{"cp", copy}, {"mbarrier", memory_barrier}}; }

}  // namespace dscuda::server::emulated
