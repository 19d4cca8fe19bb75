// An idle GPU's outlook: the share of the next ten minutes that it is expected to be idle.
//
// Two rules give one. "Idle longest" needs no history, and only grows with the time that the GPU has been
// idle. The semi-Markov rule learns from the GPU's history, and is used only where it has beaten the other in
// a replay of history that it had not seen. Both give the same quantity, so a pool may mix them, and a client
// ranks GPUs without reading anyone's history.
#pragma once

#include <array>

#include "common/history/trace.h"

namespace dscuda::history {

constexpr Time kHorizon = 10 * kMinute;
constexpr Time kTrialPeriod = 5 * kMinute;
constexpr unsigned kMinTrials = 100;

double idle_longest_outlook(Time lasted);

// The chance of leaving a state for another depends on how long it has lasted, in bins that double. The
// states are idle, partly idle, busy, and gone (asleep or off). A period that ends in unknown counts as
// lasting at least that long.
class SemiMarkov {
 public:
  SemiMarkov(const std::vector<Span>& periods, Time until);

  double outlook(Time lasted) const;
  unsigned idle_periods() const { return idle_periods_; }  // That were seen to end.

 private:
  static constexpr unsigned kStates = 4;
  static constexpr unsigned kBins = 24;

  static unsigned bin_of(Time lasted);
  double expected_idle(unsigned state, Time lasted, Time horizon) const;

  std::array<std::array<std::array<double, kStates>, kBins>, kStates> hazards_{};  // A second: from, bin, to.
  std::array<std::array<double, kHorizon>, kStates> idle_after_entering_{};        // Seconds, by horizon.
  unsigned idle_periods_ = 0;
};

// The idle share of the horizon from `time`; negative unless the GPU is idle then and that share is known.
double outcome_at(const Timeline& timeline, Time time);

class Forecast {
 public:
  // Each rule's root-mean-square error on the later half of the history, having learnt from the earlier.
  struct Replay {
    unsigned trials = 0;
    double idle_longest_error = 0;
    double semi_markov_error = 0;
    bool is_enough = false;

    bool favours_semi_markov() const { return is_enough && semi_markov_error < idle_longest_error; }
  };

  Forecast(const Timeline& timeline, Time until);

  const Replay& replay() const { return replay_; }
  const SemiMarkov& model() const { return model_; }
  double outlook(Time lasted) const;  // By the better rule.

 private:
  SemiMarkov model_;
  Replay replay_;
};

unsigned percent_of(double share);

}  // namespace dscuda::history
