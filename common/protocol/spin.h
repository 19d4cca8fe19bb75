// Waking a sleeping thread costs more than a round trip on a fast network, so both ends poll for a
// while first. On a machine with few cores, polling would take the core that the peer needs.
#pragma once

#include <sched.h>

#include <chrono>

namespace dscuda::protocol {

inline unsigned usable_cores() {
  static const unsigned cores = [] {
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
  }();
  return cores;
}

inline std::chrono::microseconds affordable_spin(std::chrono::microseconds wanted) {
  return usable_cores() >= 4 ? wanted : std::chrono::microseconds{0};
}

constexpr std::chrono::microseconds kSpinForDevice{10'000};  // While the GPU works.
constexpr std::chrono::microseconds kSpinForCommand{1'000};  // While the program thinks.
constexpr std::chrono::microseconds kSpinInTransfer{200};

}  // namespace dscuda::protocol
