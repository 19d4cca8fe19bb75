// Versions, and driver entry points looked up by version.
#include "client/api/runtime/entry.h"
#include "client/api/runtime/twins.h"

using namespace dscuda::client::runtime;

DSCUDA_EXPORT cudaError_t cudaRuntimeGetVersion(int* version) {
  return entry([&] { required(version) = CUDART_VERSION; });
}

DSCUDA_EXPORT cudaError_t cudaDriverGetVersion(int* version) {
  return entry([&] { return cuDriverGetVersion(version); });
}

DSCUDA_EXPORT cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                                  cudaDriverEntryPointQueryResult* outcome) {
  return cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags, outcome);
}

DSCUDA_EXPORT cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                                           unsigned version, unsigned long long flags,
                                                           cudaDriverEntryPointQueryResult* outcome) {
  if (flags == cudaEnableDefault && dscuda::client::PerThreadDefaultStream::active())
    flags = cudaEnablePerThreadDefaultStream;
  return entry([&] {
    const CUresult status = cuGetProcAddress(name, function, static_cast<int>(version), flags, twin(outcome));
    // An unknown name is an answer, given through `outcome` and a null function.
    return status == CUDA_ERROR_NOT_FOUND ? CUDA_SUCCESS : status;
  });
}
