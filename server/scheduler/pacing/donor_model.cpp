#include "server/scheduler/pacing/donor_model.h"

#include <algorithm>

namespace dscuda::server::pacing {

// Work that overlaps a frame's start runs on until its hardware time slice ends. If a gap is about a whole
// number of those, that is at once, and the last sliver of the work waits for the donor's turn to end.
void DonorModel::note_fit() {
  constexpr Ms kCutOff = 1.2, kStep = 0.15, kEasing = 0.0004, kMostReserve = 0.5;
  const bool cut_off = window.overrun > kCutOff;
  // Work that waited out the whole frame has not held it up meanwhile.
  if (window.overrun > rhythm.span) window.overrun -= rhythm.span;
  if (frames_between_checks <= 4 && checks < 8) return;  // The rhythm itself is still in doubt.
  reserve = std::max(reserve + (cut_off ? kStep : -kEasing), 0.0);
  if (reserve > std::min(gap() / 8, kMostReserve)) reserve = 0;  // It has not helped.
}

bool DonorModel::is_sane(Ms now) const {
  constexpr Ms kLong = 5000, kEver = 1e9;
  const auto within = [](double value, double least, double most) { return value >= least && value <= most; };
  const auto is_span = [&](Ms value) { return within(value, 0, kLong); };
  const auto is_time = [&](Ms value) { return within(value, 0, now + kLong); };
  const auto all = [](auto test, const auto& values) {
    return std::all_of(values.begin(), values.end(), test);
  };
  return state <= sharing::DonorState::busy && window.kind <= Window::Kind::unheard &&
         all(is_time, std::array{heard, next_check, credited, rhythm.start, window.open, window.close,
                                 window.next_frame}) &&
         all(is_span,
             std::array{load, between_looks, latencies.idle, latencies.context_switch, spread, rhythm.period,
                        rhythm.span, rhythm.work, rhythm.first_work, frames_locked, frames_between_checks}) &&
         all(is_span, recent_work) && within(margin, -1, kLong) && is_span(reserve) && window.overrun >= 0 &&
         within(credit, -kEver, kLong) && (rhythm.period == 0 || rhythm.period > 0.1);
}

}  // namespace dscuda::server::pacing
