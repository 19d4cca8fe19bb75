// A GPU that a donor and some guests share in time slices, and a clock. Its figures are those of an H200.
#pragma once

#include <deque>
#include <functional>
#include <random>
#include <vector>

#include "server/scheduler/pacing/device.h"

namespace dscuda::test {

using server::pacing::Ms;

struct Drawing {
  double fps = 60;
  Ms work = 0;         // Nothing is drawn if it is 0.
  Ms encore = 0;       // A second burst, which the donor submits a millisecond after the first has ended.
  Ms spread = 0;       // By which `work` varies from frame to frame, either way.
  bool steady = true;  // Otherwise frames begin at random times, `fps` to the second on average.
  Ms lateness = 0.12;  // By which the start of a steady frame varies.
};

struct Hardware {
  Ms context_switch = 0.16;
  Ms time_slice = 2.1;
  Ms donor_time_slice = 2.1;  // A graphics context's is far longer.
};

struct Frame {
  Ms due;
  Ms seen;  // From `due` to its end.
  int refreshes;
};

class SimulatedGpu {
 public:
  struct Mark {
    Ms reached = -1;
  };

  SimulatedGpu(Hardware hardware, std::function<Drawing(Ms)> donor, std::size_t guests);

  Ms now() const { return now_; }
  void run_until(Ms time);

  void queue_work(std::size_t guest, Ms length) { contexts_[guest + 1].queue.push_back({length}); }
  void queue_mark(std::size_t guest, Mark* mark) { contexts_[guest + 1].queue.push_back({0, mark}); }
  void send_probe(std::size_t guest, Mark* mark) { contexts_[guest + 1].probes.push_back(mark); }
  bool has_work(std::size_t guest) const { return !contexts_[guest + 1].queue.empty(); }
  void cut_short(std::size_t guest);  // Ends the work that is running.

  const std::vector<Frame>& frames() const { return frames_; }

 private:
  struct Item {
    Ms left;
    Mark* mark = nullptr;
  };
  struct Context {
    std::deque<Item> queue;
    std::vector<Mark*> probes;

    bool wants_gpu() const { return !queue.empty() || !probes.empty(); }
  };

  void step();
  void step_donor();
  double uniform() { return static_cast<double>(random_()) / std::mt19937::max(); }

  Hardware hardware_;
  std::function<Drawing(Ms)> donor_;
  std::vector<Context> contexts_;  // The donor's comes first.
  std::size_t current_ = 0;
  Ms now_ = 0;
  Ms switched_at_ = 0;
  Ms slice_ends_ = 0;

  std::mt19937 random_{1};
  Drawing drawing_;
  bool in_frame_ = false;
  Ms due_ = 0;
  Ms submit_at_ = 0;
  Ms encore_ = 0;
  std::vector<Frame> frames_;
};

}  // namespace dscuda::test
