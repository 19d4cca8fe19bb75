#include "client/api/runtime/node_params.h"

#include "client/api/runtime/copy_params.h"
#include "client/api/runtime/entry.h"
#include "client/api/runtime/registry.h"
#include "client/api/runtime/twins.h"

namespace dscuda::client::runtime {

CUDA_KERNEL_NODE_PARAMS to_driver(const cudaKernelNodeParams& kernel) {
  return {.func = function_of(kernel.func),
          .gridDimX = kernel.gridDim.x,
          .gridDimY = kernel.gridDim.y,
          .gridDimZ = kernel.gridDim.z,
          .blockDimX = kernel.blockDim.x,
          .blockDimY = kernel.blockDim.y,
          .blockDimZ = kernel.blockDim.z,
          .sharedMemBytes = kernel.sharedMemBytes,
          .kernelParams = kernel.kernelParams,
          .extra = kernel.extra};
}

cudaKernelNodeParams to_runtime(const CUDA_KERNEL_NODE_PARAMS& kernel) {
  CUkernel handle = kernel.kern ? kernel.kern : reinterpret_cast<CUkernel>(kernel.func);
  const void* host_address = host_address_of(handle);
  return {.func = host_address ? const_cast<void*>(host_address) : handle,
          .gridDim = {kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ},
          .blockDim = {kernel.blockDimX, kernel.blockDimY, kernel.blockDimZ},
          .sharedMemBytes = kernel.sharedMemBytes,
          .kernelParams = kernel.kernelParams,
          .extra = kernel.extra};
}

CUgraphNodeParams to_driver(const cudaGraphNodeParams& node) {
  CUgraphNodeParams out{.type = twin(node.type)};
  switch (node.type) {
    case cudaGraphNodeTypeKernel:
      out.kernel = std::bit_cast<CUDA_KERNEL_NODE_PARAMS_v3>(
          to_driver(std::bit_cast<cudaKernelNodeParams>(node.kernel)));
      return out;
    case cudaGraphNodeTypeMemcpy:
      out.memcpy = {.flags = node.memcpy.flags,
                    .copyCtx = current_context(),
                    .copyParams = to_driver(node.memcpy.copyParams)};
      return out;
    case cudaGraphNodeTypeMemset: {
      const auto& in = node.memset;
      out.memset = {address_of(in.dst), in.pitch,  in.value,         in.elementSize,
                    in.width,           in.height, current_context()};
      return out;
    }
    case cudaGraphNodeTypeHost:
    case cudaGraphNodeTypeGraph:
    case cudaGraphNodeTypeEmpty:
    case cudaGraphNodeTypeWaitEvent:
    case cudaGraphNodeTypeEventRecord:
    case cudaGraphNodeTypeMemAlloc:
    case cudaGraphNodeTypeMemFree:
      return std::bit_cast<CUgraphNodeParams>(node);
    case cudaGraphNodeTypeConditional:
      fail(refuse("a conditional graph node"));
    case cudaGraphNodeTypeExtSemaphoreSignal:
    case cudaGraphNodeTypeExtSemaphoreWait:
      fail(refuse("a graph node for an external semaphore"));
    case cudaGraphNodeTypeCount:
      break;
  }
  fail(cudaErrorInvalidValue);
}

}  // namespace dscuda::client::runtime
