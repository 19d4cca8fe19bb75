#include "server/scheduler/pacing/pacer.h"

#include <cmath>
#include <utility>

#include "server/scheduler/pacing/device_in_turn.h"
#include "server/scheduler/pacing/policy.h"
#include "server/scheduler/pacing/tracker.h"

namespace dscuda::server::pacing {
namespace {

using sharing::DonorState;

// On an idle GPU. Each slice costs about a quarter of a wave, and a returning donor waits for the last.
constexpr double kIdleWaves = 12;
constexpr double kShortestIdleFrames = 0.5, kLongestIdleFrames = 1.5;
constexpr Ms kLead = 2;  // By which the next slice is queued before the last has ended.

constexpr Ms kUnknownWhileIdle = 2, kUnknownInTurn = 0.5;
constexpr Ms kLeastShare = 1;  // Of a window that another guest has left.
constexpr Ms kThinking = 0.4;  // For which a guest that has run out of work keeps others waiting.
constexpr Ms kUnseenWork =
    1000;  // By which timed work may outlast its estimate while its server is not looking.
constexpr unsigned kPasses = 15;
constexpr Ms kBetweenReports = 100;

}  // namespace

Pacer::Pacer(Device& device, const sharing::Settings& settings, sharing::Board& board, sharing::Seat& seat)
    : device_(device),
      settings_(settings),
      commons_(board, seat),
      backlog_(device),
      watch_(device, commons_) {}

Ms Pacer::expected_time(const Work& work, std::uint64_t size) const {
  if (!work.cost->known()) return turn_ ? kUnknownInTurn : kUnknownWhileIdle;
  return work.cost->of(static_cast<double>(size) / static_cast<double>(work.wave));
}

Piece Pacer::piece_of(const Work& work, std::uint64_t size, Ms* spent) const {
  const Window::Kind kind = turn_ ? turn_->model.window.kind : Window::Kind::none;
  return {work.stream,
          work.cost,
          static_cast<double>(size) / static_cast<double>(work.wave),
          expected_time(work, size),
          kind != Window::Kind::through && kind != Window::Kind::plain,
          spent};
}

void Pacer::note_queued(const Piece& piece) {
  const Ms now = last_queued_ = turn_ ? device_.now() : admitted_;
  // It answers for those that have passed since the last.
  const unsigned passed = piece.stream == passing_stream_ && passing_ ? kPasses - passes_ : 0;
  backlog_.end(piece, passed, now);
  passing_ = !turn_ && piece.waves <= 1 && piece.cost->is_tiny();
  passes_ = passing_ ? kPasses : 0;
  passing_stream_ = piece.stream;
  if (turn_ && !turn_->first_queued) turn_->first_queued = now;
  if (!working_ || !backlog_.empty()) commons_.note_working(backlog_.expected_end() + kUnseenWork, now);
  working_ = true;
}

void Pacer::call_library(Stream stream, const std::shared_ptr<Cost>& cost, bool may_load,
                         const std::function<void()>& call) {
  const Work work{.stream = stream, .cost = cost, .of_library = true};
  Piece piece = piece_of(work, admit(work, 1), nullptr);
  piece.shows_cost = !may_load;
  // A call may return only once its work has ended.
  if (turn_ && !turn_->first_queued) turn_->first_queued = admitted_;
  if (!may_load) commons_.note_working(std::max(admitted_, backlog_.expected_end()) + kUnseenWork, admitted_);
  backlog_.begin(piece, turn_.has_value(), admitted_);
  call();
  const Ms taken = device_.now() - admitted_;
  if (turn_ && may_load) turn_->loading += taken;
  ran_long_ = !may_load && taken > Window::kUnheardOverrun;
  if (!turn_ && !may_load && watch_.missed_too_much(admitted_, admitted_ + taken))
    commons_.suspect_donor(true);
  note_queued(piece);
}

void Pacer::tick() {
  if (const Ms now = device_.now(); now >= next_tick_) tick_at(now);
}

void Pacer::tick_at(Ms now) {
  backlog_.poll(now);
  ran_long_ |= !backlog_.empty() && now > last_queued_ + Window::kUnheardOverrun;
  working_ = !backlog_.empty() || now < backlog_.expected_end() || (!turn_ && now < last_queued_ + kTick);
  commons_.note_working(
      !working_ ? 0 : std::max(now, backlog_.expected_end()) + (backlog_.empty() ? 4 * kTick : kUnseenWork),
      now);
  std::optional<Ms> silent_since;
  if (now >= next_tick_) {
    next_tick_ = now + 0.9 * kTick;
    // A watch that is out when the gap closes would only be in the donor's way.
    silent_since =
        watch_.look(now, working_ && (turn_ ? now < turn_->model.window.close : !commons_.donor_suspected()));
  }
  if (turn_) {
    const Window& window = turn_->model.window;
    turn_->interrupted |= silent_since && *silent_since < window.next_frame - kLeastShare;
    const bool wanted_elsewhere = now > std::max(backlog_.expected_end(), backlog_.last_end()) + kThinking &&
                                  commons_.others(now).waiting;
    if (!working_ && (now > window.close || (turn_->first_queued && wanted_elsewhere))) return end_turn();
    // A kernel may run for hours, or until another guest has done something.
    if (now > window.close + Backlog::kPatience && commons_.others(now).waiting) return end_turn();
    if (!commons_.keep_turn(std::max({now, window.close, backlog_.expected_end()}) + kBetweenReports, now))
      end_turn();
  } else if (silent_since) {
    backlog_.note_disturbance();
    if (!watch_.warrants_listening(now)) return;
    watch_.reset();
    commons_.suspect_donor(true);
  } else if (working_ && now > next_report_ && !commons_.donor_suspected()) {
    next_report_ = now + kBetweenReports;
    commons_.publish({.state = DonorState::idle}, now);
  }
}

void Pacer::wait_a_little(Ms since, Ms until) {
  const Ms now = device_.now();
  device_.sleep_until(std::clamp(until, now + 0.02, now + kTick));
  backlog_.note_stalls(since, device_.now());
  catch_up();
}

std::uint64_t Pacer::admit(const Work& work, std::uint64_t left) {
  const Ms since = admitted_ = device_.now();
  if (since >= next_tick_) tick_at(since);
  for (;;) {
    if (!turn_ && !commons_.donor_suspected()) {
      if (const std::uint64_t size = admit_while_idle(work, left, since)) return size;
      admitted_ = device_.now();
      continue;
    }
    const Ms began = device_.now();
    const std::uint64_t size = admit_in_turn(work, left, since);
    yielded_ += std::max(device_.now() - std::max(began, backlog_.last_end()), 0.0);
    admitted_ = device_.now();
    if (size > 0) return size;
  }
}

std::uint64_t Pacer::size_for(const Work& work, std::uint64_t left, Ms time) const {
  if (work.step == 0) return left;
  left = std::min(left, work.most);
  if (work.forced > 0) return std::min(left, work.forced);
  const double waves = work.cost->known() ? work.cost->waves_in(time) : 1;
  const double wanted = std::max(waves, 1.0) * static_cast<double>(work.wave);
  if (wanted >= static_cast<double>(left)) return left;
  // Whole waves while there is time to spare. In a gap, every multiprocessor's last block counts.
  const std::uint64_t unit = turn_ ? work.step : work.wave;
  return std::max(static_cast<std::uint64_t>(wanted) / unit * unit, work.wave);
}

std::uint64_t Pacer::admit_while_idle(const Work& work, std::uint64_t left, Ms since) {
  if (backlog_.is_stalled(work.stream)) return work.step == 0 ? left : std::min(left, work.most);
  const Ms frame = 1000 / std::max(settings_.fps, 30.0);
  const Ms length =
      std::clamp(work.cost->of(kIdleWaves), kShortestIdleFrames * frame, kLongestIdleFrames * frame);
  const std::uint64_t size = size_for(work, left, length);
  const Ms lead = std::max(kShortestIdleFrames * frame - expected_time(work, size), 0.0) + kLead;
  const Ms now = admitted_, excess = backlog_.left(work.stream, now) - lead;
  // Until its first wave has been timed, any size is a guess.
  const bool timing =
      size < left && !work.cost->known() && work.cost->runs_under_way > 1 && !backlog_.only_stalled_work();
  if (excess <= 0 && !timing) {
    commons_.note_starved(false, now);
    return size;
  }
  wait_a_little(since, now + (timing ? (now - since) / 4 : std::max(excess, kTick / 2)));
  return 0;
}

std::uint64_t Pacer::admit_in_turn(const Work& work, std::uint64_t left, Ms since) {
  if (!turn_) {
    drain(since);
    begin_turn();
    return 0;
  }
  if (backlog_.is_stalled(work.stream)) return work.step == 0 ? left : std::min(left, work.most);
  const Window window = turn_->model.window;
  const Ms now = device_.now(), time = window.close - std::max(now, backlog_.expected_end());
  const bool unforeseeable = work.of_library && !work.cost->known();
  const bool timing = unforeseeable || (!work.cost->known() && work.cost->runs_under_way > 0);
  if (time > 0 && timing && !backlog_.only_stalled_work()) {
    wait_a_little(since, now);
    return 0;
  }
  const std::uint64_t size = size_for(work, left, time);
  const Ms overrun = expected_time(work, size) - time;
  // Work that is too long for any window goes at the start of one, unless that began late: overruns would
  // pile up.
  const bool late = window.kind == Window::Kind::gap && time < turn_->model.gap() / 2;
  const bool first = !turn_->first_queued && now < window.open + kTick && !late;
  // Another guest's endless kernel runs up a debt that takes minutes to repay. Beside it, a call is trusted
  // to be short until one is not.
  const bool trusted = window.kind == Window::Kind::unheard && backlog_.empty() && !ran_long_;
  const bool barred = unforeseeable && !trusted && !allows_overrun(turn_->model, Backlog::kPatience);
  if (!barred && (overrun <= 0 || (first && (work.forced > 0 || allows_overrun(turn_->model, overrun))))) {
    const bool harms = window.kind == Window::Kind::borrowed || turn_->model.credit < 0;
    turn_->overfilled |= overrun > 0 || !work.cost->known();
    if (overrun <= 0 && !harms) commons_.note_starved(false, now);
    return size;
  }
  last_window_close_ = window.close;
  if (first) {  // The window is of no use to this guest, so it keeps out of the way of others.
    commons_.note_starved(settings_.policy != sharing::Policy::floor, now);
    end_turn();
    device_.sleep_until(window.close);
    return 0;
  }
  drain(since);
  if (turn_) end_turn();
  return 0;
}

void Pacer::drain(Ms since) {
  backlog_.mark_ends(device_.now());
  catch_up();
  while (!backlog_.only_stalled_work()) {
    const Ms now = device_.now(), end = backlog_.expected_end();
    wait_a_little(since, now < end ? end - 0.05 : now + (now - end) / 8);
  }
}

void Pacer::begin_turn() {
  Ms now = device_.now();
  if (commons_.donor_is_busy()) commons_.note_starved(true, now);
  if (!commons_.donor_suspected()) return commons_.stop_waiting();
  if (!commons_.take_turn(now)) return device_.sleep_until(now + kTick / 4);

  // Others may still be finishing what they queued before the donor was noticed.
  bool crowded = !backlog_.empty() || commons_.others(now).working;
  if (!crowded || crowded_since_ == 0) crowded_since_ = crowded ? now : 0;
  if (crowded && backlog_.empty() && now < crowded_since_ + Backlog::kPatience) {
    commons_.end_turn(0);
    return device_.sleep_until(now + kTick / 4);
  }

  DonorModel model = commons_.load(now);
  if (model.state == DonorState::idle) model.state = DonorState::unknown;
  if (crowded && model.state == DonorState::busy) {  // What was heard may have been a guest.
    model.state = DonorState::unknown;
    commons_.withdraw_reading();
  }
  const bool first_look = model.heard == 0 || model.load == 0;
  model.credit -= std::exchange(debt_, 0);
  add_credit(model, settings_, commons_.leaving(now), now);
  const bool left_over = model.window.kind == Window::Kind::gap && model.window.close > now + kLeastShare &&
                         model.window.close != last_window_close_;
  if (!left_over) {
    DeviceInTurn device(device_, commons_);
    Tracker tracker(device, model, settings_);
    crowded ? tracker.guess_window() : tracker.find_window();
  }
  const Ms began = std::exchange(now, device_.now());
  if (!commons_.keep_turn(std::max(now, model.window.close) + kBetweenReports, now)) return;
  commons_.store(model);
  commons_.publish(model, now);
  if (model.state == DonorState::idle) {
    if (first_look) commons_.note_waste(now - began, now);
    commons_.suspect_donor(false);
    return commons_.end_turn(0);
  }
  if (model.window.kind == Window::Kind::none) {
    commons_.end_turn(0);
    return device_.sleep_until(model.window.close);
  }
  turn_ = {model};
}

void Pacer::end_turn() {
  const Ms now = device_.now();
  Turn turn = *std::exchange(turn_, std::nullopt);
  DonorModel& model = turn.model;
  if (!commons_.keep_turn(now + kBetweenReports, now)) {
    if (!turn.overfilled || !turn.first_queued) return;
    // A call kept this thread until another guest took the turn. The limit is for a suspended process.
    const Ms ended = std::min(now - turn.loading, model.window.close + Backlog::kPatience);
    const Ms credit = model.credit;
    charge(model, settings_, *turn.first_queued, ended);
    debt_ += credit - model.credit;
    return;
  }
  Ms used = 0;
  if (turn.first_queued) {
    const Ms ended = std::max(backlog_.empty() ? backlog_.last_end() : now, backlog_.expected_end());
    used = std::max(ended - turn.loading - *turn.first_queued, 0.0);
    model.window.overrun = std::max(ended - model.window.next_frame, 0.0);
    if (model.window.kind == Window::Kind::gap && !turn.overfilled) model.note_fit();
    charge(model, settings_, *turn.first_queued, ended - turn.loading);
    model.surprises = model.surprises << 1 | (turn.interrupted && model.window.kind == Window::Kind::gap);
  }
  commons_.store(model);
  commons_.end_turn(std::max(used, kThinking));
}

}  // namespace dscuda::server::pacing
