// Runs guests, each with the real pacer, on the simulated GPU. The same input always gives the same result.
#pragma once

#include <limits>
#include <optional>

#include "common/sharing/board.h"
#include "common/sharing/settings.h"
#include "tests/scheduler/simulated_gpu.h"

namespace dscuda::test {

constexpr Ms kArrival = 1000;  // Of the donors that `arriving` makes.
constexpr Ms kNever = std::numeric_limits<Ms>::infinity();

// How a guest calls a library in place of launching. Each call is one launch's work.
struct LibraryUse {
  bool repeats_shape = true;
  bool waits = false;
  Ms changes_function_at = kNever;
  Ms loading = 0;  // On the host, in the first call of the second function.
};

// Launches one kernel again and again. The defaults are those of a large matrix product.
struct Guest {
  double waves = 260;
  Ms wave = 0.57;
  bool divisible = true;
  int launches_between_waits = 1;
  Ms starts_at = 0;
  Ms dies_at = kNever;
  Ms hangs_at = kNever;             // In work that its pacer knows nothing of, so only its lookout tells.
  bool first_launch_spins = false;  // Until the program's first wait.
  bool leaving = false;
  std::optional<LibraryUse> library;
};

struct Scenario {
  std::function<Drawing(Ms)> donor;
  std::vector<Guest> guests{1};
  sharing::Settings settings;
  Hardware hardware;
  Ms from = kArrival;  // The figures are for this time.
  Ms until = kArrival + 5000;
  std::function<void(sharing::Board&, Ms)> meddle;  // Is called now and then.
};

struct Outcome {
  double fps = 0;
  double on_time = 0;
  int lost_frames = 0;
  Ms median_seen = 0;
  std::vector<double> shares;  // Of each guest's speed alone and unsliced.
  std::vector<bool> starved;
  Ms longest_piece = 0;
  sharing::DonorState state{};
  double estimated_fps = 0;
  Ms estimated_work = 0;
  int suspicions = 0;  // How often an idle GPU's guests stopped to listen.
};

inline std::function<Drawing(Ms)> arriving(Drawing drawing) {
  return [=](Ms time) { return time < kArrival ? Drawing{} : drawing; };
}

Outcome simulate(const Scenario& scenario);

}  // namespace dscuda::test
