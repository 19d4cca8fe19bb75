// NVIDIA's driver, loaded at run time so that a server also starts on a machine without one.
#pragma once

#include "server/backend/driver.h"

namespace dscuda::server::cuda {

// Throws an Error if there is no driver, it is too old, or the name leads to DS-CUDA's client.
Driver load_driver();

}  // namespace dscuda::server::cuda
