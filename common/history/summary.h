// A GPU's history, reduced to what a screen can show.
#pragma once

#include <array>

#include "common/history/trace.h"

namespace dscuda::history {

using StateTimes = std::array<Time, kStateCount>;

// One of the equal parts of a timeline.
struct Column {
  StateTimes times{};  // All zero before the first record.
  int gpu_load = -1;   // The highest of the samples, as are the next two.
  int cpu_load = -1;
  int input = -1;
  unsigned guests = 0;
};

std::vector<Column> columns_of(const Records& covering, Time from, Time to, unsigned count);
StateTimes times_of(const std::vector<Span>& spans);

// The idle periods from `least` seconds up to the next bin's. One that an end of the history or a gap cuts
// short counts with the length that was seen.
struct IdleBin {
  Time least;
  const char* label;
  unsigned periods = 0;
  Time seconds = 0;
};

std::vector<IdleBin> idle_distribution(const std::vector<Span>& covering);

}  // namespace dscuda::history
