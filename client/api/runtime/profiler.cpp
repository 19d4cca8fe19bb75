// The marks that tell an attached profiler when to collect. None can attach to a remote GPU, and
// without one they do nothing, as in CUDA.
#include <cuda_profiler_api.h>

#include "client/api/runtime/entry.h"

using namespace dscuda::client::runtime;

DSCUDA_EXPORT cudaError_t cudaProfilerStart() {
  return in_context([] {});
}

DSCUDA_EXPORT cudaError_t cudaProfilerStop() {
  return in_context([] {});
}
