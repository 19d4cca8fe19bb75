// Types that the two APIs declare separately but lay out and number alike.
//
// `twin(x)` is x as the driver's type; a pointer to a runtime type becomes a pointer to its twin, so
// arrays and results need no copy. Only the pairs listed here convert. Types that differ have a
// `to_driver` and a `to_runtime` beside the calls that use them.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <bit>

namespace dscuda::client::runtime {

#define DSCUDA_TWINS(Runtime, Driver)                                                      \
  static_assert(sizeof(Runtime) == sizeof(Driver) && alignof(Runtime) == alignof(Driver)); \
  inline Driver twin(Runtime const& value) { return std::bit_cast<Driver>(value); }        \
  inline Driver* twin(Runtime* pointer) { return reinterpret_cast<Driver*>(pointer); }     \
  inline Driver const* twin(Runtime const* pointer) { return reinterpret_cast<Driver const*>(pointer); }

DSCUDA_TWINS(cudaArray_t, CUarray)
DSCUDA_TWINS(cudaDeviceAttr, CUdevice_attribute)
DSCUDA_TWINS(cudaDeviceP2PAttr, CUdevice_P2PAttribute)
DSCUDA_TWINS(cudaDriverEntryPointQueryResult, CUdriverProcAddressQueryResult)
DSCUDA_TWINS(cudaFuncAttribute, CUfunction_attribute)
DSCUDA_TWINS(cudaFuncCache, CUfunc_cache)
DSCUDA_TWINS(cudaGraphEdgeData, CUgraphEdgeData)
DSCUDA_TWINS(cudaGraphExecUpdateResultInfo, CUgraphExecUpdateResultInfo)
DSCUDA_TWINS(cudaGraphInstantiateParams, CUDA_GRAPH_INSTANTIATE_PARAMS)
DSCUDA_TWINS(cudaGraphMemAttributeType, CUgraphMem_attribute)
DSCUDA_TWINS(cudaGraphNodeType, CUgraphNodeType)
DSCUDA_TWINS(cudaHostNodeParams, CUDA_HOST_NODE_PARAMS)
DSCUDA_TWINS(cudaJitOption, CUjit_option)
DSCUDA_TWINS(cudaLaunchAttribute, CUlaunchAttribute)
DSCUDA_TWINS(cudaLaunchAttributeID, CUlaunchAttributeID)
DSCUDA_TWINS(cudaLaunchAttributeValue, CUlaunchAttributeValue)
DSCUDA_TWINS(cudaLibraryOption, CUlibraryOption)
DSCUDA_TWINS(cudaLimit, CUlimit)
DSCUDA_TWINS(cudaMemAccessDesc, CUmemAccessDesc)
DSCUDA_TWINS(cudaMemAccessFlags, CUmemAccess_flags)
DSCUDA_TWINS(cudaMemAllocationType, CUmemAllocationType)
DSCUDA_TWINS(cudaMemAllocNodeParams, CUDA_MEM_ALLOC_NODE_PARAMS)
DSCUDA_TWINS(cudaMemcpy3DBatchOp, CUDA_MEMCPY3D_BATCH_OP)
DSCUDA_TWINS(cudaMemcpyAttributes, CUmemcpyAttributes)
DSCUDA_TWINS(cudaMemLocation, CUmemLocation)
DSCUDA_TWINS(cudaMemoryAdvise, CUmem_advise)
DSCUDA_TWINS(cudaMemPoolAttr, CUmemPool_attribute)
DSCUDA_TWINS(cudaMemPoolProps, CUmemPoolProps)
DSCUDA_TWINS(cudaMemRangeAttribute, CUmem_range_attribute)
DSCUDA_TWINS(cudaMemsetParams, CUDA_MEMSET_NODE_PARAMS)
DSCUDA_TWINS(cudaMipmappedArray_t, CUmipmappedArray)
DSCUDA_TWINS(cudaResourceViewDesc, CUDA_RESOURCE_VIEW_DESC)
DSCUDA_TWINS(cudaStreamCaptureMode, CUstreamCaptureMode)
DSCUDA_TWINS(cudaStreamCaptureStatus, CUstreamCaptureStatus)
DSCUDA_TWINS(cudaTextureAddressMode, CUaddress_mode)
DSCUDA_TWINS(cudaTextureFilterMode, CUfilter_mode)

#undef DSCUDA_TWINS

inline CUarray twin(cudaArray_const_t array) { return twin(const_cast<cudaArray_t>(array)); }

inline CUmipmappedArray twin(cudaMipmappedArray_const_t mipmap) {
  return twin(const_cast<cudaMipmappedArray_t>(mipmap));
}

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

inline void* pointer_to(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

// A result, or an array of pointers, where the driver has device addresses.
inline CUdeviceptr* as_addresses(const void* const* pointers) {
  return reinterpret_cast<CUdeviceptr*>(const_cast<void**>(pointers));
}

}  // namespace dscuda::client::runtime
