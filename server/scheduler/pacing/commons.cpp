#include "server/scheduler/pacing/commons.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace dscuda::server::pacing {
namespace {

using Words = std::array<std::uint64_t, sizeof(DonorModel) / 8>;

constexpr double kForgiveness = 0.02;
constexpr Ms kLongestClaim = 20'000;
constexpr Ms kLongWorkClaim = 1500;
constexpr Ms kLongestLead = 3'600'000;  // Of one guest over another.
constexpr Ms kWaiting = 20;
constexpr Ms kAttentive = 1.2;
constexpr Ms kStarving = 1500;
constexpr Ms kForesight = 30'000;

std::int64_t nanoseconds(Ms time) { return static_cast<std::int64_t>(time * 1e6); }

// A claim that ends absurdly late is void.
bool holds(Ms until, Ms now, Ms longest = kLongestClaim) { return until > now && until < now + longest; }

}  // namespace

Commons::Commons(sharing::Board& board, sharing::Seat& seat)
    : board_(board),
      seat_(seat),
      shared_(*reinterpret_cast<Shared*>(board.pacing.data())),
      mine_(shared_.guests.at(&seat - board.seats.data())) {
  mine_.working_until = mine_.side_work_until = mine_.long_work_until = mine_.waiting_until = mine_.served =
      0;
  const std::uint32_t needed = &seat - board.seats.data() + 1;
  for (std::uint32_t used = shared_.seats_used; used < needed;) {
    if (shared_.seats_used.compare_exchange_weak(used, needed)) break;
  }
}

Ms Commons::wasted(Ms now) const {
  const Ms forgiven_at = shared_.forgiven_at;
  return holds(forgiven_at, now) ? (forgiven_at - now) * kForgiveness : 0;
}

void Commons::note_waste(Ms waste, Ms now) {
  shared_.forgiven_at = now + (wasted(now) + waste) / kForgiveness;
}

void Commons::note_working(Ms until, Ms now) {
  mine_.working_until.store(std::min(until, now + kLongestClaim / 2), std::memory_order_relaxed);
  mine_.watched.store(now, std::memory_order_relaxed);
}

void Commons::note_side_work(Ms until) const { mine_.side_work_until = until; }

void Commons::note_long_work(bool has_some, Ms now) const {
  mine_.long_work_until = has_some ? now + kLongWorkClaim : 0;
}

Commons::Others Commons::others(Ms now) const {
  Others found;
  const std::size_t used = std::min<std::size_t>(shared_.seats_used, sharing::kSeats);
  for (std::size_t i = 0; i < used; ++i) {
    const Guest& guest = shared_.guests[i];
    if (&guest == &mine_) continue;
    // Two words must agree, since one stray word among so many seats may well look like a claim.
    const bool working = holds(guest.working_until, now) && std::abs(now - guest.watched) < kLongestClaim;
    const bool waiting = holds(guest.waiting_until, now);
    found.working |= working || holds(guest.long_work_until, now, 2 * kLongWorkClaim);
    found.unwatched |= holds(guest.side_work_until, now) || (working && guest.watched < now - kAttentive);
    found.waiting |= waiting;
    found.ahead |= waiting && guest.served < mine_.served;
  }
  return found;
}

bool Commons::take_turn(Ms now) {
  // A guest that was away cannot save up.
  const Ms last = shared_.served, floor = (last > 0 && last < now ? last : 0) - kWaiting;
  if (!(mine_.served >= floor && mine_.served < floor + kLongestLead)) mine_.served = floor;
  mine_.waiting_until = now + kWaiting;
  Ms until = shared_.turn_until;
  if (holds(until, now) || others(now).ahead ||
      !shared_.turn_until.compare_exchange_strong(until, now + kTurn))
    return false;
  my_turn_until_ = now + kTurn;
  shared_.served = mine_.served.load();
  stop_waiting();
  return true;
}

bool Commons::keep_turn(Ms until, Ms now) {
  until = std::min(until, now + kLongestClaim / 2);
  Ms expected = my_turn_until_;
  if (!shared_.turn_until.compare_exchange_strong(expected, until)) return false;
  my_turn_until_ = until;
  return true;
}

void Commons::end_turn(Ms used) {
  mine_.served = mine_.served + used;
  keep_turn(0, 0);
  my_turn_until_ = -1;
}

DonorModel Commons::load(Ms now) const {
  Words words;
  std::copy(shared_.model.begin(), shared_.model.end(), words.begin());
  const auto model = std::bit_cast<DonorModel>(words);
  return shared_.model_whole && model.is_sane(now) ? model : DonorModel{};
}

void Commons::store(const DonorModel& model) {
  const auto words = std::bit_cast<Words>(model);
  shared_.model_whole = false;
  for (std::size_t i = 0; i < words.size(); ++i) shared_.model[i].store(words[i], std::memory_order_release);
  shared_.model_whole = true;
}

void Commons::publish(const DonorModel& model, Ms now) {
  if (model.state == sharing::DonorState::unknown) return;
  const bool steady = model.locked() && model.state != sharing::DonorState::idle;
  board_.reading.state = model.state;
  board_.reading.fps = steady ? 1000 / model.rhythm.period : 0;
  board_.reading.frame_ms = steady ? model.rhythm.work : 0;
  board_.reading.load = std::min(model.load, 1.0);
  board_.reading.taken = nanoseconds(now);
  const bool has_gaps = steady && model.state == sharing::DonorState::partly_idle && model.rhythm.start > 0;
  shared_.period = has_gaps ? model.rhythm.period : 0;
  shared_.gap_open = model.rhythm.start + model.rhythm.span + model.margin;
  shared_.gap_length = model.gap();
}

void Commons::note_starved(bool starved, Ms now) {
  if (!starved) {
    if (seat_.starved_since.load(std::memory_order_relaxed) != 0)
      seat_.starved_since = seat_.starved_until = 0;
    return;
  }
  if (seat_.starved_until < nanoseconds(now)) seat_.starved_since = nanoseconds(now);
  seat_.starved_until = nanoseconds(now + kStarving);
}

bool Commons::leaving(Ms now) const { return seat_.leaving_until > nanoseconds(now); }

Ms Commons::next_opening(Ms now) const {
  constexpr Ms kRest = 1, kLongestPeriod = 1200;
  if (!donor_suspected() || board_.reading.taken < nanoseconds(now - kForesight)) return now;
  const Ms period = shared_.period, phase = std::fmod(now - shared_.gap_open + 2 * period, period);
  if (!(period > 0 && period < kLongestPeriod && phase >= 0)) return now + kRest;
  return phase < 0.8 * shared_.gap_length ? now : now + period - phase;
}

}  // namespace dscuda::server::pacing
