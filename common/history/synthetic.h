// An invented office, to try the tools where nothing has been recorded. Its idle periods follow a power law,
// as the papers found; every number in it is made up, so it is evidence of nothing.
#pragma once

#include "common/history/trace.h"

namespace dscuda::history {

constexpr Time kSyntheticStart = 1704067200;  // Monday 1 January 2024.

Trace synthetic_trace(std::uint64_t seed, unsigned gpu, Time length);

}  // namespace dscuda::history
