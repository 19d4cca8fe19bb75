// Device code that the program loads itself.
#include "client/api/runtime/entry.h"
#include "client/api/runtime/registry.h"
#include "client/api/runtime/twins.h"

using namespace dscuda::client::runtime;

DSCUDA_EXPORT cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code,
                                              cudaJitOption* jit_options, void** jit_values,
                                              unsigned jit_count, cudaLibraryOption* options, void** values,
                                              unsigned count) {
  return forward_to(cuLibraryLoadData, library, code, twin(jit_options), jit_values, jit_count, twin(options),
                    values, count);
}

DSCUDA_EXPORT cudaError_t cudaLibraryLoadFromFile(cudaLibrary_t* library, const char* path,
                                                  cudaJitOption* jit_options, void** jit_values,
                                                  unsigned jit_count, cudaLibraryOption* options,
                                                  void** values, unsigned count) {
  return forward_to(cuLibraryLoadFromFile, library, path, twin(jit_options), jit_values, jit_count,
                    twin(options), values, count);
}

DSCUDA_EXPORT cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  return forward_to(cuLibraryUnload, library);
}

DSCUDA_EXPORT cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library,
                                               const char* name) {
  return forward_to(cuLibraryGetKernel, kernel, library, name);
}

DSCUDA_EXPORT cudaError_t cudaLibraryGetGlobal(void** pointer, size_t* size, cudaLibrary_t library,
                                               const char* name) {
  return forward_to(cuLibraryGetGlobal, as_addresses(pointer), size, library, name);
}

DSCUDA_EXPORT cudaError_t cudaLibraryGetManaged(void** pointer, size_t* size, cudaLibrary_t library,
                                                const char* name) {
  return forward_to(cuLibraryGetManaged, as_addresses(pointer), size, library, name);
}

DSCUDA_EXPORT cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attribute,
                                                          int value, int ordinal) {
  return entry([&] {
    const CUdevice device = device_at(ordinal);
    return cuKernelSetAttribute(twin(attribute), value, kernel_of(kernel), device);
  });
}
