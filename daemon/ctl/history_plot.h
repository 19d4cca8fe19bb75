// A pool's history as an SVG picture: for each GPU, its timeline and the distribution of its idle periods.
#pragma once

#include "daemon/ctl/pool_history.h"

namespace dscuda::ctl {

std::string plot_of(const PoolHistory& pool);

}  // namespace dscuda::ctl
