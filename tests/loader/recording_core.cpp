// Stands in for the core, to show which calls reach it and with what. No real driver gives these answers.
#include <cuda_runtime_api.h>

#include <cstdio>

#include "client/core/boundary.h"

DSCUDA_EXPORT cudaError_t cudaGetDeviceCount(int* count) {
  *count = 42;
  return cudaSuccess;
}

DSCUDA_EXPORT CUresult cuDeviceGetCount(int* count) {
  *count = 43;
  return CUDA_SUCCESS;
}

DSCUDA_EXPORT CUresult cuTexRefSetMipmapLevelClamp(CUtexref, float low, float high) {
  std::printf("clamp %g %g\n", low, high);
  return CUDA_SUCCESS;
}

DSCUDA_EXPORT cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                                            size_t width, size_t height, cudaMemcpyKind kind,
                                            cudaStream_t stream) {
  std::printf("copy %p %zu %p %zu %zu %zu %d %p\n", to, to_pitch, from, from_pitch, width, height, kind,
              static_cast<void*>(stream));
  return cudaErrorInvalidPitchValue;
}

DSCUDA_EXPORT void** __cudaRegisterFatBinary(void*) {
  static void* handle;
  return &handle;
}
DSCUDA_EXPORT void __cudaRegisterFatBinaryEnd() {}
DSCUDA_EXPORT void __cudaUnregisterFatBinary() {}
DSCUDA_EXPORT void __cudaRegisterFunction(void**, const char*, char* name) {
  std::printf("register %s\n", name);
}
DSCUDA_EXPORT cudaError_t __cudaGetKernel() { return cudaSuccess; }

static dim3 pushed_grid, pushed_block;

DSCUDA_EXPORT unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block) {
  pushed_grid = grid;
  pushed_block = block;
  return 0;
}

DSCUDA_EXPORT cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block) {
  *grid = pushed_grid;
  *block = pushed_block;
  return cudaSuccess;
}

DSCUDA_EXPORT cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3 grid, dim3 block, void** arguments) {
  std::printf("launch %u %u %d\n", grid.x, block.x, *static_cast<int*>(arguments[0]));
  return cudaSuccess;
}

// Like the core's dependencies, this must stay out of the program's scope.
DSCUDA_EXPORT void private_to_the_core() {}
