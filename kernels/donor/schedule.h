// A donor's frames, paced as on a display with vertical sync. A frame begins at a refresh and is on time
// if it is finished by the next. A late one costs every refresh that it overruns: nothing catches up, so
// the schedule never drifts.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace dscuda {

class FrameClock {
 public:
  virtual ~FrameClock() = default;
  virtual double now_ms();
  virtual void sleep_until(double ms);
};

struct FrameTimes {
  double due_ms;
  double seen_ms;  // From then until it was finished.
  double gpu_ms;
  bool on_time;
};

struct Played {
  std::vector<FrameTimes> frames;
  std::int64_t refreshes = 0;
  double end_ms = 0;  // The first refresh that is free again.
};

// Draws a frame to its end, and returns the milliseconds that the GPU counted.
using Draw = std::function<double()>;

Played play(FrameClock& clock, double start_ms, double fps, double seconds, const Draw& draw);

// By nearest rank, so it is always one of the values.
double percentile(std::vector<double> values, double percent);

constexpr double kLeastLoad = 0.001, kMostLoad = 1e6;

// The load whose frames come nearest to `wanted_ms`.
double calibrate(double wanted_ms, const std::function<double(double load)>& frame_ms);

}  // namespace dscuda
