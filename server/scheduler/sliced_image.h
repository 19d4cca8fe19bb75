// The slicing pass's result for an image, from the module cache if a job has needed it before.
#pragma once

#include "preprocessor/slicing/pass.h"
#include "server/module_cache.h"

namespace dscuda::server {

slicing::SlicedModule sliced_image(const ModuleCache& cache, Bytes image, LoadTarget target, bool exact);

}  // namespace dscuda::server
