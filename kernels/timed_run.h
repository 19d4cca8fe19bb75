// Lets a guest repeat its work for a given time, and says how fast it went. That goes to standard error,
// so that standard output stays the same from run to run.
#pragma once

#include <chrono>

#include "kernels/workload.h"

namespace dscuda {

struct Round {
  int launches;
  double work;
  const char* unit;  // Of work a second.
};

class TimedRun {
 public:
  Option seconds_option() {
    return number_option("--seconds", "S", "after an untimed round, repeat the work for this long", &seconds_,
                         0.001, 1e6);
  }
  Option progress_option() {
    return flag_option("--progress", "say when each round ends, on standard error", &progress_);
  }

  bool repeats() const { return seconds_ > 0; }

  template <class Launch>
  void run(const Round& round, const Launch& launch) const {
    const auto finish_round = [&] {
      launch();
      CUDA_CHECK(cudaGetLastError());
      CUDA_CHECK(cudaDeviceSynchronize());
    };
    if (repeats()) finish_round();  // Loads the kernel.
    if (progress_) std::fputs("round 0 ends at 0 s\n", stderr);
    const auto began = std::chrono::steady_clock::now();
    double rounds = 0, elapsed = 0;
    do {
      finish_round();
      ++rounds;
      elapsed = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
      if (progress_) std::fprintf(stderr, "round %.0f ends at %.6f s\n", rounds, elapsed);
    } while (elapsed < seconds_);
    std::fprintf(stderr, "%.4f %s, %.4f ms per launch\n", rounds * round.work / elapsed, round.unit,
                 1000 * elapsed / (rounds * round.launches));
  }

 private:
  double seconds_ = 0;
  bool progress_ = false;
};

}  // namespace dscuda
