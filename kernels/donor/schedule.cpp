#include "kernels/donor/schedule.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>

namespace dscuda {

using Milliseconds = std::chrono::duration<double, std::milli>;

double FrameClock::now_ms() {
  return Milliseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void FrameClock::sleep_until(double ms) { std::this_thread::sleep_for(Milliseconds(ms - now_ms())); }

Played play(FrameClock& clock, double start_ms, double fps, double seconds, const Draw& draw) {
  const double period = 1000 / fps;
  const std::int64_t planned = std::llround(seconds * fps);
  Played played;
  do {
    const double due = start_ms + played.refreshes * period;
    clock.sleep_until(due);
    const double gpu = draw(), seen = clock.now_ms() - due;
    const std::int64_t taken = std::max<std::int64_t>(1, std::ceil(seen / period));
    played.frames.push_back({due, seen, gpu, taken == 1});
    played.refreshes += taken;
  } while (played.refreshes < planned);
  played.end_ms = start_ms + played.refreshes * period;
  return played;
}

double percentile(std::vector<double> values, double percent) {
  const auto rank =
      values.begin() + std::max<std::ptrdiff_t>(1, std::ceil(percent * values.size() / 100)) - 1;
  std::nth_element(values.begin(), rank, values.end());
  return *rank;
}

double calibrate(double wanted_ms, const std::function<double(double load)>& frame_ms) {
  constexpr int kTries = 16;
  constexpr double kLongestStep = 16;  // A light frame is mostly overhead, and says little of a heavy one.
  double load = 1, best = load, least_error = HUGE_VAL;
  for (int i = 0; i < kTries && least_error > 0.01 * wanted_ms; ++i) {
    const double taken = frame_ms(load), error = std::abs(taken - wanted_ms);
    if (error < least_error) least_error = error, best = load;
    const double step = taken * kLongestStep > wanted_ms ? wanted_ms / taken : kLongestStep;
    load = std::clamp(load * step, kLeastLoad, kMostLoad);
  }
  return best;
}

}  // namespace dscuda
