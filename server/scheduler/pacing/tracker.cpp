#include "server/scheduler/pacing/tracker.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "server/scheduler/pacing/policy.h"

namespace dscuda::server::pacing {
namespace {

using sharing::DonorState;

constexpr unsigned kQuietProbes = 3;  // The papers' R.
constexpr Ms kStale = 1500;
constexpr Ms kLeastGap = 0.6;
constexpr double kBusyLoad = 0.8, kFullLoad = 0.94;  // Without a rhythm, and with one.

constexpr Ms kBetweenLooks = 250, kMostBetweenLooks = 4000;  // At a busy donor.
constexpr unsigned kBusyQuietProbes = 30;  // About two milliseconds, which would be a gap worth having.
constexpr Ms kBetweenSurveys = 1200;       // Of a donor that has no rhythm.

constexpr Ms kCheckLead = 0.45;
constexpr Ms kBetweenChecks = 900;  // At most.
constexpr Ms kOverdue = 1500;
constexpr Ms kProbedSpread = 0.15;
constexpr Ms kOverlap =
    0.08;  // Half a switch, so that work which ends a little early leaves the GPU no idler.
constexpr Ms kPhaseSlip = 1.2;
constexpr double kPeriodMemory = 600;  // Frames.

// A frame in twenty then ends after its gap has opened.
constexpr Ms kFirstMargin = 0.03, kMarginUp = 0.06, kMarginDown = 0.003, kLeastMargin = -0.3, kMostMargin = 1;

Ms median(std::array<Ms, 5> values) {
  std::nth_element(values.begin(), values.begin() + 2, values.end());
  return values[2];
}

}  // namespace

void Tracker::find_window() {
  if (settings_.pacing == sharing::Pacing::plain) {
    model_.window = plain();
    return;
  }
  const Ms now = device_.now();
  if (model_.state == DonorState::unknown || now - model_.heard > kStale || model_.doubts > 1 ||
      std::popcount(model_.surprises & 7U) > 1) {
    start_over();
  }
  if (model_.state == DonorState::idle) {
    model_.window = {};
  } else {
    model_.window = model_.locked() ? in_rhythm() : without_rhythm();
  }
}

void Tracker::guess_window() {
  constexpr double kShare = 0.25;
  const Window& last = model_.window;
  const Ms owed = last.kind == Window::Kind::unheard ? std::min(last.overrun, Window::kUnheardOverrun) : 0;
  device_.sleep_until(last.open + declared_period() + owed / kShare);
  const Ms now = device_.now(), close = now + kShare * declared_period();
  model_.window = {Window::Kind::unheard, now, close, close};
}

Ms Tracker::frame_after(Ms time) const {
  const Rhythm& rhythm = model_.rhythm;
  return rhythm.start + rhythm.period * std::ceil((time - rhythm.start) / rhythm.period);
}

Ms Tracker::check_lead() const { return model_.doubts > 0 ? kPhaseSlip : kCheckLead; }

void Tracker::start_over() {
  const Survey found = survey(listener_, device_, declared_period());
  const Ms now = device_.now();
  const Ms between_looks =
      model_.load > kBusyLoad ? std::max(model_.between_looks, kBetweenLooks) : kBetweenLooks;
  model_ = {.load = found.load,
            .heard = now,
            .next_check = now + (found.load > kBusyLoad ? between_looks : kBetweenSurveys),
            .between_looks = between_looks,
            .latencies = model_.latencies,
            .rhythm = found.rhythm.value_or(Rhythm{}),
            .margin = kFirstMargin,
            .credit = model_.load == 0 ? 0 : model_.credit,
            .credited = now};
  model_.recent_work.fill(model_.rhythm.work);
  model_.spread = kProbedSpread;
  if (found.rhythm) model_.next_check = model_.rhythm.start + model_.rhythm.period / 2;
  classify();
}

void Tracker::classify() {
  // To keep in step with frames that leave no gap would cost the donor and gain nothing.
  if (model_.locked() && (model_.gap() < kLeastGap || model_.load > kFullLoad)) {
    model_.rhythm = {};
    model_.load = 1;
    model_.next_check = device_.now() + model_.between_looks;
  }
  const bool busy = !model_.locked() && model_.load > kBusyLoad;
  model_.state = model_.load == 0 ? DonorState::idle : busy ? DonorState::busy : DonorState::partly_idle;
}

Window Tracker::in_rhythm() {
  const Ms now = device_.now(), next = frame_after(now + kCheckLead / 2);
  // If guest work ran into this frame, it is spoiled for a check, and waiting for the next would waste a gap.
  const bool gap_used = model_.window.next_frame > next - model_.rhythm.period / 2;
  const bool pressing = model_.doubts > 0 || now > model_.next_check + kOverdue;
  if (next <= model_.next_check || !(gap_used || pressing)) return open_gap();
  if (!check_frame(next) || !model_.locked()) return {.close = device_.now()};
  return gap_before(frame_after(next + model_.rhythm.period / 2));
}

bool Tracker::check_frame(Ms expected_start) {
  Rhythm& rhythm = model_.rhythm;
  device_.wake_at(expected_start - check_lead());
  std::vector<Burst> bursts;
  // After a doubt, the frame may be shorter than expected, so none of it is skipped.
  auto burst = listener_.next_burst(
      expected_start + kPhaseSlip,
      {expected_start, rhythm.period, model_.doubts > 0 ? 0 : rhythm.first_work - 2 * model_.spread});
  for (const bool several = rhythm.work > rhythm.first_work + 0.01; burst;) {
    bursts.push_back(*burst);
    const Ms end = bursts.front().start + rhythm.span;
    burst = several && device_.now() < end ? listener_.next_burst(end, {}) : std::nullopt;
  }
  if (bursts.empty() || !bursts.front().exact_start || !bursts.front().exact_end || !bursts.back().finished) {
    // A frame that could not be measured may still have ended about when it should.
    return ++model_.doubts == 1 && !bursts.empty() && bursts.back().finished &&
           std::abs(bursts.back().end - expected_start - rhythm.span) < kPhaseSlip;
  }

  const Rhythm frame = frame_of(&bursts.front(), &bursts.back(), listener_.context_switch());
  const Ms error = frame.start - expected_start;
  model_.frames_locked = std::min(
      model_.frames_locked + std::round((expected_start - rhythm.start) / rhythm.period), kPeriodMemory);
  rhythm.period += error / (model_.frames_locked + 3);
  // A donor's thread wakes late, never early.
  rhythm.start = expected_start + error * (error < 0 ? 0.8 : 0.5);

  const bool changed = std::abs(frame.work - rhythm.work) > 0.2 + 0.03 * rhythm.work + 2 * model_.spread;
  // One odd frame is let pass. A second like it is the new load.
  const Ms previous = model_.recent_work[(model_.checks - 1) % model_.recent_work.size()];
  if (changed && std::abs(frame.work - previous) < 0.3 + model_.spread) model_.recent_work.fill(frame.work);
  model_.spread += (std::min(std::abs(frame.work - previous), 3 * model_.spread + 0.4) - model_.spread) / 4;
  model_.recent_work[model_.checks++ % model_.recent_work.size()] = frame.work;
  rhythm.work = median(model_.recent_work);
  rhythm.first_work = std::max(frame.first_work + rhythm.work - frame.work, 0.0);
  rhythm.span = std::max(frame.span + rhythm.work - frame.work, rhythm.work);

  const bool fits = !changed && std::abs(error) < kCheckLead / 2;
  model_.frames_between_checks = std::clamp(fits      ? 4 * model_.frames_between_checks
                                            : changed ? 1
                                                      : 2,
                                            1.0, std::max(kBetweenChecks / rhythm.period, 1.0));
  model_.next_check = rhythm.start + (model_.frames_between_checks - 0.5) * rhythm.period;
  // A frame that was probed throughout is known only as well as the cost of a switch.
  if (model_.doubts > 0) model_.spread = std::max(model_.spread, kProbedSpread);
  model_.doubts = 0;
  model_.switch_due = model_.frames_between_checks > 4;
  model_.load = rhythm.work / rhythm.period;
  model_.heard = device_.now();
  if (changed || model_.gap() < kLeastGap) model_.margin = std::min(model_.margin, kFirstMargin);
  classify();
  return true;
}

Window Tracker::open_gap() {
  const Rhythm& rhythm = model_.rhythm;
  const Ms next =
      frame_after(std::max(device_.now() + kLeastGap, model_.window.next_frame + rhythm.period / 2));
  // A frame that guest work held up ends later, and probes before then would hold it up further.
  const bool follows = next < model_.window.next_frame + 1.5 * rhythm.period;
  const Ms held_up = follows ? std::min(model_.window.overrun, model_.gap()) : 0;
  // After each check, one gap opens so late that its probe takes a context switch and no more.
  const bool measures = held_up < kCheckLead && std::exchange(model_.switch_due, false);
  const Ms open = next - rhythm.period + rhythm.span + held_up + model_.margin + (measures ? kCheckLead : 0);
  const bool from_the_start = device_.now() < open && held_up < kCheckLead;
  device_.wake_at(open);
  const Ms context_switch = listener_.context_switch();
  const Probe first = listener_.probe();
  const bool late = first.latency() > context_switch + 0.07;
  if (from_the_start) {
    if (!measures)
      model_.margin =
          std::clamp(model_.margin + (late ? kMarginUp : -kMarginDown), kLeastMargin, kMostMargin);
    if (first.latency() < context_switch / 2) model_.next_check = 0;  // So there was no frame.
    if (measures) listener_.refine_switch(first);
  }
  while (late && !listener_.stays_quiet(1)) {
    if (device_.now() < next) continue;
    ++model_.doubts;
    model_.next_check = 0;
    return {.close = device_.now()};
  }
  if (device_.now() > first.sent + kPhaseSlip + 2 * model_.spread) {
    model_.next_check = std::min(model_.next_check, device_.now());
    model_.frames_between_checks = 1;
  }
  model_.heard = device_.now();
  return gap_before(next);
}

Window Tracker::gap_before(Ms next_frame) const {
  const Window gap{Window::Kind::gap, device_.now(), next_frame + kOverlap - model_.reserve, next_frame};
  if (next_frame < model_.next_check) return widened(model_, settings_, gap);
  return {gap.kind, gap.open, next_frame - check_lead(), next_frame};
}

Window Tracker::without_rhythm() {
  const bool busy = model_.state == DonorState::busy;
  if (device_.now() > model_.next_check) {
    // Even a look can make a frame late.
    model_.between_looks = std::clamp(2 * model_.between_looks, kBetweenLooks, kMostBetweenLooks);
    model_.next_check = device_.now() + model_.between_looks;
    listener_.probe();
    if (!busy || listener_.stays_quiet(kBusyQuietProbes)) {
      model_.state = DonorState::unknown;
      return {.close = device_.now()};
    }
  }
  if (busy) return borrow();
  device_.sleep_until(model_.window.open + declared_period());
  const Ms began = listener_.probe().sent;
  while (!listener_.stays_quiet(kQuietProbes)) {
    if (device_.now() < began + Listener::kLongestBurst) continue;
    model_.next_check = 0;
    return {.close = device_.now()};
  }
  const Ms now = model_.heard = device_.now();
  return {Window::Kind::guess, now, now + 0.7 * (1 - model_.load) * declared_period()};
}

Window Tracker::borrow() {
  constexpr Ms kRetry = 10;
  const Ms now = model_.heard = device_.now();
  if (model_.credit < 0) return {.close = now + kRetry};
  return {Window::Kind::borrowed, now, now + 0.4 * declared_period()};
}

// Algorithm 1 estimates H by probing through a whole period, and a probe before each slice tells when the
// donor has gone.
Window Tracker::plain() {
  const Ms period = declared_period();
  if (model_.state == DonorState::unknown || device_.now() - model_.heard > kStale) {
    // The first period lets the donor get over what the guests had queued.
    device_.sleep_until(device_.now() + 2 * period);
    listener_.probe();
    Ms work = 0;
    for (const Ms end = device_.now() + period; device_.now() < end;) {
      const Probe probe = listener_.probe();
      if (!listener_.is_quick(probe)) work += probe.latency();
    }
    work = std::min(work, period);
    model_ = {.state = work == 0 ? DonorState::idle : DonorState::partly_idle,
              .load = work / period,
              .latencies = model_.latencies,
              .rhythm = {.period = period, .span = work, .work = work}};
  }
  device_.wake_at(model_.window.open + period);
  const Ms began = model_.heard = device_.now();
  model_.quick_probes = listener_.is_quick(listener_.probe()) ? model_.quick_probes + 1 : 0;
  if (model_.quick_probes >= kQuietProbes) model_.state = DonorState::idle;
  return {Window::Kind::plain, began, device_.now() + period - model_.rhythm.work};
}

}  // namespace dscuda::server::pacing
