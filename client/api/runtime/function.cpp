// A kernel's attributes and occupancy.
#include "client/api/runtime/entry.h"
#include "client/api/runtime/launch_config.h"
#include "client/api/runtime/registry.h"

using namespace dscuda::client::runtime;

namespace {

cudaFuncAttributes attributes_of(CUfunction function) {
  const auto read = [function](CUfunction_attribute attribute) {
    int value = 0;
    check(cuFuncGetAttribute(&value, attribute, function));
    return value;
  };
  return {.sharedSizeBytes = static_cast<size_t>(read(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)),
          .constSizeBytes = static_cast<size_t>(read(CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES)),
          .localSizeBytes = static_cast<size_t>(read(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)),
          .maxThreadsPerBlock = read(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
          .numRegs = read(CU_FUNC_ATTRIBUTE_NUM_REGS),
          .ptxVersion = read(CU_FUNC_ATTRIBUTE_PTX_VERSION),
          .binaryVersion = read(CU_FUNC_ATTRIBUTE_BINARY_VERSION),
          .cacheModeCA = read(CU_FUNC_ATTRIBUTE_CACHE_MODE_CA),
          .maxDynamicSharedSizeBytes = read(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES),
          .preferredShmemCarveout = read(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT),
          .clusterDimMustBeSet = read(CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET),
          .requiredClusterWidth = read(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
          .requiredClusterHeight = read(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
          .requiredClusterDepth = read(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH),
          .clusterSchedulingPolicyPreference = read(CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE),
          .nonPortableClusterSizeAllowed = read(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)};
}

cudaError_t query_clusters(CUresult (*query)(int*, CUfunction, const CUlaunchConfig*), int* answer,
                           const void* function, const cudaLaunchConfig_t* config) {
  return in_context([&] {
    const CUlaunchConfig launch = to_driver(required(config));
    return query(answer, function_of(function), &launch);
  });
}

}  // namespace

DSCUDA_EXPORT cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  return in_context([&] { required(kernel) = kernel_of(function); });
}

DSCUDA_EXPORT cudaError_t cudaGetFuncBySymbol(cudaFunction_t* handle, const void* function) {
  return in_context([&] { return cuKernelGetFunction(handle, kernel_of(function)); });
}

DSCUDA_EXPORT cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return in_context([&] { required(attributes) = attributes_of(function_of(function)); });
}

DSCUDA_EXPORT cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return in_context([&] { return cuFuncSetAttribute(function_of(function), twin(attribute), value); });
}

DSCUDA_EXPORT cudaError_t cudaFuncSetCacheConfig(const void* function, cudaFuncCache config) {
  return in_context([&] { return cuFuncSetCacheConfig(function_of(function), twin(config)); });
}

// Every GPU that CUDA 13 supports has a fixed bank size, and on those the setting has no effect.
DSCUDA_EXPORT cudaError_t cudaFuncSetSharedMemConfig(const void* function, cudaSharedMemConfig config) {
  return in_context([&] {
    kernel_of(function);
    require(static_cast<unsigned>(config) <= cudaSharedMemBankSizeEightByte);
  });
}

DSCUDA_EXPORT cudaError_t cudaFuncGetName(const char** name, const void* function) {
  return in_context([&] { return cuFuncGetName(name, function_of(function)); });
}

DSCUDA_EXPORT cudaError_t cudaFuncGetParamInfo(const void* function, size_t index, size_t* offset,
                                               size_t* size) {
  return in_context([&] { return cuFuncGetParamInfo(function_of(function), index, offset, size); });
}

DSCUDA_EXPORT cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                                        int block_size, size_t shared) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, block_size, shared,
                                                                cudaOccupancyDefault);
}

DSCUDA_EXPORT cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int* blocks, const void* function, int block_size, size_t shared, unsigned flags) {
  return in_context([&] {
    return cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function_of(function), block_size,
                                                                shared, flags);
  });
}

DSCUDA_EXPORT cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t* shared, const void* function,
                                                                    int blocks, int block_size) {
  return in_context([&] {
    return cuOccupancyAvailableDynamicSMemPerBlock(shared, function_of(function), blocks, block_size);
  });
}

DSCUDA_EXPORT cudaError_t cudaOccupancyMaxPotentialClusterSize(int* size, const void* function,
                                                               const cudaLaunchConfig_t* config) {
  return query_clusters(cuOccupancyMaxPotentialClusterSize, size, function, config);
}

DSCUDA_EXPORT cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* function,
                                                         const cudaLaunchConfig_t* config) {
  return query_clusters(cuOccupancyMaxActiveClusters, clusters, function, config);
}
