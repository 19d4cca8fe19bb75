#include "common/history/synthetic.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace dscuda::history {

Trace synthetic_trace(std::uint64_t seed, unsigned gpu, Time length) {
  std::seed_seq seeds{seed & UINT32_MAX, seed >> 32, std::uint64_t{gpu}};
  std::mt19937_64 random(seeds);  // Unlike the standard's distributions, it is the same everywhere.
  const auto uniform = [&](double low, double high) {
    return low + (high - low) * std::ldexp(static_cast<double>(random() >> 11), -53);
  };
  const auto power_law = [&](double least, double exponent) {
    return static_cast<Time>(std::min<double>(least * std::pow(1 - uniform(0, 1), -1 / exponent), 2 * kHour));
  };
  const double idle_exponent = uniform(0.5, 1.1);
  const double busy_chance = uniform(0.02, 0.3);
  const bool sleeps = uniform(0, 1) < 0.3;

  Trace trace{.server = "synthetic:" + std::to_string(gpu), .name = "Synthetic GPU"};
  Time time = kSyntheticStart;
  Time next_sample = time + kSamplePeriod;
  bool used = false;
  const auto pass = [&](Time until, State state, int load, bool at_desk) {
    trace.records.spans.push_back({time, until, state, load});
    for (used |= at_desk; next_sample <= until; next_sample += kSamplePeriod, used = at_desk) {
      if (state != State::asleep)
        trace.records.samples.push_back({.time = next_sample, .gpu_load = load, .input = used});
    }
    time = until;
  };
  for (Time day = 0; day * kDay < length; ++day) {
    const Time midnight = kSyntheticStart + day * kDay;
    const State absent = sleeps ? State::asleep : State::idle;
    if (day % 7 < 5) {
      pass(midnight + static_cast<Time>(uniform(8, 10) * kHour), absent, sleeps ? -1 : 0, false);
      const Time leaves = midnight + static_cast<Time>(uniform(16, 19) * kHour);
      while (time < leaves) {
        const bool busy = uniform(0, 1) < busy_chance;
        const int load = static_cast<int>(busy ? uniform(90, 100) : uniform(5, 60));
        pass(time + power_law(8, 1.2), busy ? State::busy : State::partly_idle, load, true);
        const Time pause = power_law(3, idle_exponent);
        pass(time + pause, State::idle, 0, pause < kMinute);
      }
    }
    pass(midnight + kDay, absent, sleeps ? -1 : 0, false);
  }
  cover(trace.records, kSyntheticStart, kSyntheticStart + length);
  return trace;
}

}  // namespace dscuda::history
