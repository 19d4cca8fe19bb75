#include "server/scheduler/pacing/policy.h"

#include <algorithm>
#include <cmath>

namespace dscuda::server::pacing {
namespace {

using sharing::Policy;

constexpr double kUnnoticed = 0.004;  // A frame in four seconds, so that no job stands still for ever.
constexpr double kLeavingShare = 0.5;
constexpr Ms kMostCredit = 40;
constexpr Ms kTimeSlice = 2.4;
constexpr double kDonorsTurns = 0.56;  // With the switches, of the time in which both want the GPU.

// The chance that a frame is late if it has to take turns with a guest in the hardware's time slices.
double risk(const Rhythm& rhythm) {
  return std::clamp((2 * rhythm.work + kTimeSlice - rhythm.period) / kTimeSlice, 0.0, 1.0);
}

// A frame may begin as late as the gap is long. One that misses its refresh takes two, and loses one.
Ms loss(const DonorModel& model, Ms overrun) {
  if (overrun <= 0.6 * model.gap()) return 0;
  return risk(model.rhythm) * model.rhythm.period * std::ceil(overrun / (2 * model.rhythm.period));
}

}  // namespace

void add_credit(DonorModel& model, const sharing::Settings& settings, bool leaving, Ms now) {
  double rate = kUnnoticed;
  if (settings.policy == Policy::floor) {
    const double fps = model.locked() ? 1000 / model.rhythm.period : settings.fps;
    rate = std::max(rate, 0.95 * (1 - settings.min_fps / fps));
  }
  if (leaving) {
    rate = std::max(rate, kLeavingShare);
    model.credit = std::max(model.credit, -kMostCredit);
  }
  model.credit = std::min(model.credit + rate * std::max(now - model.credited, 0.0), kMostCredit);
  model.credited = now;
}

void charge(DonorModel& model, const sharing::Settings& settings, Ms began, Ms ended) {
  const Window& window = model.window;
  switch (window.kind) {
    case Window::Kind::gap: {
      const Ms overrun = std::max(ended - window.next_frame, 0.0), lost = loss(model, overrun);
      const Ms gained = ended - began - kDonorsTurns * overrun;
      if (settings.policy != Policy::best_sum || lost > gained) model.credit -= lost;
      break;
    }
    case Window::Kind::through:
      if (ended > window.next_frame)
        model.credit -=
            model.rhythm.period * std::ceil((ended - window.next_frame) / (2.1 * model.rhythm.period));
      break;
    case Window::Kind::guess:
    case Window::Kind::unheard: {
      const Ms free = window.kind == Window::Kind::unheard ? Window::kUnheardOverrun : 0;
      if (settings.policy != Policy::best_sum)
        model.credit -= model.load * std::max(ended - window.close - free, 0.0) / 2;
      break;
    }
    case Window::Kind::borrowed:
      model.credit -= std::max(ended - began, 1000 / settings.fps);  // However short, it may cost a frame.
      break;
    default:
      break;
  }
}

bool allows_overrun(const DonorModel& model, Ms overrun) {
  return model.credit >= 0 || model.window.kind == Window::Kind::plain ||
         (model.window.kind == Window::Kind::unheard && overrun <= Window::kUnheardOverrun) ||
         (model.window.kind == Window::Kind::gap && loss(model, overrun) == 0);
}

Window widened(const DonorModel& model, const sharing::Settings& settings, Window gap) {
  const Rhythm& rhythm = model.rhythm;
  const double frames = std::floor(model.credit / rhythm.period);
  if (settings.policy != Policy::floor || frames < 1 || risk(rhythm) == 0) return gap;
  const Ms switches = 2 * model.latencies.context_switch * std::ceil(rhythm.work / kTimeSlice + 1);
  gap.kind = Window::Kind::through;
  gap.close += frames * (2 * rhythm.period - rhythm.span - switches - 1);
  return gap;
}

}  // namespace dscuda::server::pacing
