// How an idle GPU's outlook ranks it. Shared with the replay that judges this ranking.
#pragma once

#include <algorithm>
#include <bit>

namespace dscuda::discovery {

// From 0, the best, to 5: one step for each doubling of the share that the donor is expected to take. Steps
// are coarse so that similar GPUs tie, and jobs that start together spread out.
inline unsigned outlook_step(unsigned percent) {
  return std::min<unsigned>(std::bit_width((100 - std::min(percent, 100U)) * 32 / 101), 5);
}

}  // namespace dscuda::discovery
