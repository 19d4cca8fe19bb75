// What the threads of a warp or a block do together.
#include <algorithm>

#include "server/backend/emulated/instructions/lanewise.h"

namespace dscuda::server::emulated {
namespace {

struct Outcome {
  u32 value;
  bool flag;
};

// Gives each active lane its outcome, from the values that its group's members published.
template <Outcome (*kCompute)(const Warp&, const Op&, unsigned lane, Mask members), bool kSameForGroup>
void distribute(Warp& warp, const Op& op, Mask active) {
  Mask flags = 0, last_members = 0;
  Outcome outcome{};
  for_each_lane(active, [&](unsigned lane) {
    const Mask members = warp.lanes<u32>(op.in[0])[lane] & warp.participants();
    if (!kSameForGroup || members != last_members) outcome = kCompute(warp, op, lane, members);
    last_members = members;
    warp.lanes<u32>(op.out[0])[lane] = outcome.value;
    flags |= Mask{outcome.flag} << lane;
  });
  commit(warp.predicate(op.out[1]), flags, active);
}

Outcome shuffled(const Warp& warp, const Op& op, unsigned lane, Mask) {
  const s32 self = static_cast<s32>(lane), b = warp.lanes<s32>(op.in[2])[lane] & 31,
            c = warp.lanes<s32>(op.in[3])[lane];
  const s32 segment = c >> 8 & 31, bound = (self & segment) | (c & 31 & ~segment);
  const s32 sources[] = {self - b, self + b, self ^ b, (self & segment) | (b & ~segment)};
  const s32 source = sources[op.immediate];
  const bool valid = op.immediate == 0 ? source >= bound : source <= bound;
  return {static_cast<u32>(warp.published()[valid ? source : self]), valid};
}

Mask holders_of(const Warp& warp, u64 value, Mask members) {
  Mask holders = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane) holders |= Mask{warp.published()[lane] == value} << lane;
  return holders & members;
}

Outcome voted(const Warp& warp, const Op& op, unsigned, Mask members) {
  const Mask ayes = holders_of(warp, 1, members);
  const bool verdicts[] = {ayes == members, ayes != 0, ayes == members || ayes == 0, false};
  return {ayes, verdicts[op.immediate]};
}

Outcome matched_any(const Warp& warp, const Op&, unsigned lane, Mask members) {
  return {holders_of(warp, warp.published()[lane], members), false};
}

Outcome matched_all(const Warp& warp, const Op&, unsigned lane, Mask members) {
  const bool same = holders_of(warp, warp.published()[lane], members) == members;
  return {same ? members : 0, same};
}

Outcome reduced(const Warp& warp, const Op& op, unsigned, Mask members) {
  if (members == 0) return {};
  auto total = static_cast<s64>(warp.published()[std::countr_zero(members)]);
  for_each_lane(members & (members - 1), [&](unsigned lane) {
    const auto value = static_cast<s64>(warp.published()[lane]);
    const s64 results[] = {static_cast<s64>(static_cast<u64>(total) + value),
                           std::min(total, value),
                           std::max(total, value),
                           total & value,
                           total | value,
                           total ^ value};
    total = results[op.immediate];
  });
  return {static_cast<u32>(total), false};
}

Outcome elected(const Warp&, const Op&, unsigned lane, Mask members) {
  const u32 leader = std::countr_zero(members);
  return {leader, leader == lane};
}

// The members are the last operand. The first is "value", "value|flag" or, if `flag_only`, "flag".
Op& emit_collective(Decoder& d, Handler handler, Ref published, bool flag_only = false) {
  if (!d.take("sync")) refuse("it needs .sync");
  const ptx::Operand& out = d.operand(0);
  const bool both = out.kind == ptx::Operand::Kind::pair;
  const Ref members = d.read(d.operand_count() - 1, Type::b32);
  const Ref value = flag_only ? d.temporary() : d.write(both ? out.items[0] : out, Type::b32);
  const Ref flag = both || flag_only ? d.write(both ? out.items[1] : out, Type::pred) : d.temporary();
  Op& op = d.emit(handler, value, {members, published});
  op.flow = Flow::collective;
  op.out[1] = flag;
  return op;
}

Ref read_widened(Decoder& d, Type type) {
  return size_of(type) == 8 ? d.read(1, type)
                            : d.compute(integer_conversion(Type::u64, type), {d.read(1, type)});
}

int take_mode(Decoder& d, std::initializer_list<std::string_view> modes) {
  const int mode = d.take_one_of(modes);
  if (mode < 0) refuse("its mode");
  return mode;
}

void shuffle(Decoder& d) {
  const int mode = take_mode(d, {"up", "down", "bfly", "idx"});
  const Ref b = d.read(2, Type::b32), c = d.read(3, Type::b32);
  Op& op = emit_collective(d, distribute<shuffled, false>, read_widened(d, d.take_type()));
  op.in[2] = b;
  op.in[3] = c;
  op.immediate = mode;
}

void vote(Decoder& d) {
  const int mode = take_mode(d, {"all", "any", "uni", "ballot"});
  const Ref ballot = d.compute(selection(Type::u64),
                               {d.constant(1, Type::u64), d.constant(0, Type::u64), d.read(1, Type::pred)});
  emit_collective(d, distribute<voted, true>, ballot, d.take_type() == Type::pred).immediate = mode;
}

void match(Decoder& d) {
  const Handler handler =
      take_mode(d, {"any", "all"}) == 0 ? distribute<matched_any, false> : distribute<matched_all, true>;
  emit_collective(d, handler, read_widened(d, d.take_type()));
}

void reduce(Decoder& d) {
  const int mode = take_mode(d, {"add", "min", "max", "and", "or", "xor"});
  emit_collective(d, distribute<reduced, true>, read_widened(d, d.take_type())).immediate = mode;
}

void elect(Decoder& d) { emit_collective(d, distribute<elected, false>, d.constant(0, Type::u64)); }

void active_mask(Decoder& d) {
  d.take_type();
  d.emit(
      [](Warp& warp, const Op& op, Mask active) {
        for_each_lane(active, [&](unsigned lane) { warp.lanes<u32>(op.out[0])[lane] = active; });
      },
      d.write(0, Type::b32));
}

void synchronize_warp(Decoder& d) {
  d.take("sync");
  d.emit([](Warp&, const Op&, Mask) {}, {}, {d.read(0, Type::b32), d.constant(0, Type::u64)}).flow =
      Flow::collective;
}

void barrier(Decoder& d) {
  if (d.take("warp")) return synchronize_warp(d);
  d.take("cta");
  d.take("aligned");
  const bool reduces = d.take("red");
  const auto kind = static_cast<BarrierKind>(reduces ? 2 + take_mode(d, {"popc", "and", "or"})
                                                     : take_mode(d, {"sync", "arrive"}));
  if (reduces) d.take_type();
  const Ref out = reduces ? d.write(0, kind == BarrierKind::count ? Type::u32 : Type::pred) : Ref{};
  const std::size_t first = reduces ? 1 : 0;
  const Ref number = d.read(first, Type::u32);
  const Ref threads =
      d.operand_count() == 2 + 2 * first ? d.read(first + 1, Type::u32) : d.constant(0, Type::u32);
  const Ref vote = reduces ? d.read(d.operand_count() - 1, Type::pred) : d.constant(0, Type::pred);
  Op& op = d.emit(nullptr, out, {number, threads, vote});
  op.flow = Flow::barrier;
  op.immediate = static_cast<s64>(kind);
}

}  // namespace

Family collective_instructions() {
  return {{"shfl", shuffle}, {"vote", vote},      {"match", match},
          {"redux", reduce}, {"elect", elect},    {"activemask", active_mask},
          {"bar", barrier},  {"barrier", barrier}};
}

}  // namespace dscuda::server::emulated
