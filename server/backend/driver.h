// The part of CUDA's driver API that a server uses. Both backends fill in this one table, so
// everything above it is the same code on a real GPU and on an emulated one.
#pragma once

#include <cuda.h>

// clang-format off
#define DSCUDA_DRIVER_ENTRIES(X) \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) \
  X(cuDeviceGetUuid) X(cuDeviceTotalMem) X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) \
  X(cuDeviceGetTexture1DLinearMaxWidth) \
  X(cuCtxSetCurrent) X(cuCtxSynchronize) X(cuCtxRecordEvent) X(cuCtxGetLimit) X(cuCtxSetLimit) \
  X(cuCtxGetStreamPriorityRange) X(cuCtxGetCacheConfig) X(cuCtxSetCacheConfig) \
  X(cuCtxResetPersistingL2Cache) \
  X(cuMemGetInfo) X(cuMemAddressReserve) X(cuMemCreate) X(cuMemMap) X(cuMemSetAccess) X(cuMemUnmap) \
  X(cuMemAddressFree) X(cuMemRelease) X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) X(cuMemFreeHost) \
  X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) X(cuMemcpy3DAsync) \
  X(cuMemsetD8Async) X(cuMemsetD16Async) X(cuMemsetD32Async) \
  X(cuMemsetD2D8Async) X(cuMemsetD2D16Async) X(cuMemsetD2D32Async) \
  X(cuModuleLoadDataEx) X(cuModuleUnload) X(cuModuleGetFunction) X(cuModuleGetGlobal) \
  X(cuLinkCreate) X(cuLinkAddData) X(cuLinkComplete) X(cuLinkDestroy) \
  X(cuFuncGetAttribute) X(cuFuncSetAttribute) X(cuFuncSetCacheConfig) X(cuFuncGetParamInfo) \
  X(cuLaunchKernel) X(cuLaunchKernelEx) \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags) X(cuOccupancyAvailableDynamicSMemPerBlock) \
  X(cuOccupancyMaxPotentialClusterSize) X(cuOccupancyMaxActiveClusters) \
  X(cuStreamCreateWithPriority) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamQuery) \
  X(cuStreamWaitEvent) \
  X(cuStreamWriteValue32) X(cuStreamWriteValue64) X(cuStreamWaitValue32) X(cuStreamWaitValue64) \
  X(cuEventCreate) X(cuEventRecord) X(cuEventQuery) X(cuEventSynchronize) X(cuEventElapsedTime) \
  X(cuEventDestroy) \
  X(cuArray3DGetDescriptor) \
  X(cuArray3DCreate) X(cuArrayDestroy) X(cuMipmappedArrayCreate) X(cuMipmappedArrayGetLevel) \
  X(cuMipmappedArrayDestroy) X(cuTexObjectCreate) X(cuTexObjectDestroy) X(cuSurfObjectCreate) \
  X(cuSurfObjectDestroy) X(cuTensorMapEncodeTiled) \
  X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuStreamGetCaptureInfo) \
  X(cuStreamUpdateCaptureDependencies) X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) X(cuGraphDestroy) \
  X(cuGraphExecDestroy)
// clang-format on

namespace dscuda::server {

// Every member is set. What a backend lacks returns CUDA_ERROR_NOT_SUPPORTED.
struct Driver {
#define DSCUDA_DECLARE_ENTRY(name) decltype(&::name) name;
  DSCUDA_DRIVER_ENTRIES(DSCUDA_DECLARE_ENTRY)
#undef DSCUDA_DECLARE_ENTRY
};

}  // namespace dscuda::server
