#include "common/history/forecast.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

namespace dscuda::history {
namespace {

constexpr unsigned kIdle = 0;
constexpr unsigned kMinIdlePeriods = 20;

std::optional<unsigned> model_state(State state) {
  if (state == State::idle) return kIdle;
  if (state == State::partly_idle) return 1;
  if (state == State::busy) return 2;
  if (state == State::asleep || state == State::off) return 3;
  return std::nullopt;
}

}  // namespace

double idle_longest_outlook(Time lasted) {
  return static_cast<double>(lasted) / static_cast<double>(lasted + kMinute);
}

unsigned percent_of(double share) { return std::lround(100 * share); }

// Bin 0 is a period's first second, and bin k has those from 2^(k-1) to 2^k.
unsigned SemiMarkov::bin_of(Time lasted) {
  return std::min<unsigned>(std::bit_width(static_cast<std::uint64_t>(lasted)), kBins - 1);
}

SemiMarkov::SemiMarkov(const std::vector<Span>& periods, Time until) {
  std::array<std::array<double, kBins>, kStates> exposure{};
  for (std::size_t i = 0; i < periods.size() && periods[i].start < until; ++i) {
    const auto from = model_state(periods[i].state);
    if (!from) continue;
    const Time length = std::min(periods[i].end, until) - periods[i].start;
    for (Time counted = 0; counted < length;) {
      const unsigned bin = bin_of(counted);
      const Time next = bin == kBins - 1 ? length : std::min(length, Time{1} << bin);
      exposure[*from][bin] += static_cast<double>(next - counted);
      counted = next;
    }
    if (i + 1 == periods.size() || periods[i].end >= until) continue;
    if (const auto to = model_state(periods[i + 1].state)) {
      ++hazards_[*from][bin_of(length - 1)][*to];
      idle_periods_ += *from == kIdle ? 1 : 0;
    }
  }
  for (unsigned from = 0; from < kStates; ++from) {
    for (unsigned bin = 0; bin < kBins; ++bin) {
      for (unsigned to = 0; to < kStates; ++to) {
        double& hazard = hazards_[from][bin][to];
        if (exposure[from][bin] > 0) {
          hazard /= exposure[from][bin];
        } else if (bin > 0) {
          hazard = hazards_[from][bin - 1][to] / 2;  // Past the longest period seen, a power law.
        }
      }
    }
  }
  for (Time horizon = 1; horizon < kHorizon; ++horizon) {
    for (unsigned state = 0; state < kStates; ++state)
      idle_after_entering_[state][horizon] = expected_idle(state, 0, horizon);
  }
}

// The renewal equation, which needs only shorter horizons.
double SemiMarkov::expected_idle(unsigned state, Time lasted, Time horizon) const {
  double idle = 0;
  double staying = 1;
  for (Time second = 0; second < horizon && staying > 1e-9; ++second) {
    if (state == kIdle) idle += staying;
    const auto& hazards = hazards_[state][bin_of(lasted + second)];
    double leaving = 0;
    for (unsigned to = 0; to < kStates; ++to) {
      idle += staying * hazards[to] * idle_after_entering_[to][horizon - second - 1];
      leaving += hazards[to];
    }
    staying *= 1 - leaving;
  }
  return idle;
}

double SemiMarkov::outlook(Time lasted) const { return expected_idle(kIdle, lasted, kHorizon) / kHorizon; }

double outcome_at(const Timeline& timeline, Time time) {
  const Time end = time + kHorizon;
  if (timeline.at(time).state != State::idle || end > timeline.periods().back().end ||
      timeline.time_in(State::unknown, time, end) + timeline.time_in(State::dedicated, time, end) > 0)
    return -1;
  return static_cast<double>(timeline.time_in(State::idle, time, end)) / kHorizon;
}

Forecast::Forecast(const Timeline& timeline, Time until) : model_(timeline.periods(), until) {
  if (model_.idle_periods() < kMinIdlePeriods) return;
  const Time middle = (timeline.periods().front().start + until) / 2;
  const SemiMarkov earlier(timeline.periods(), middle);
  double idle_longest = 0;
  double semi_markov = 0;
  for (Time time = middle; time + kHorizon <= until; time += kTrialPeriod) {
    const double outcome = outcome_at(timeline, time);
    if (outcome < 0) continue;
    const Time lasted = time - timeline.at(time).start;
    idle_longest += std::pow(idle_longest_outlook(lasted) - outcome, 2);
    semi_markov += std::pow(earlier.outlook(lasted) - outcome, 2);
    ++replay_.trials;
  }
  if (replay_.trials == 0) return;
  replay_.idle_longest_error = std::sqrt(idle_longest / replay_.trials);
  replay_.semi_markov_error = std::sqrt(semi_markov / replay_.trials);
  replay_.is_enough = replay_.trials >= kMinTrials && earlier.idle_periods() >= kMinIdlePeriods;
}

double Forecast::outlook(Time lasted) const {
  return replay_.favours_semi_markov() ? model_.outlook(lasted) : idle_longest_outlook(lasted);
}

}  // namespace dscuda::history
