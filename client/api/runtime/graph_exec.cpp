// Instantiating, launching and updating executable graphs.
#include "client/api/runtime/copy_params.h"
#include "client/api/runtime/entry.h"
#include "client/api/runtime/node_params.h"
#include "client/api/runtime/twins.h"

using namespace dscuda::client::runtime;

namespace {

CUresult update_copy(CUgraphExec exec, CUgraphNode node, const CUDA_MEMCPY3D& copy) {
  return cuGraphExecMemcpyNodeSetParams(exec, node, &copy, current_context());
}

}  // namespace

DSCUDA_EXPORT cudaError_t cudaGraphInstantiate(cudaGraphExec_t* exec, cudaGraph_t graph,
                                               unsigned long long flags) {
  return forward_to(cuGraphInstantiateWithFlags, exec, graph, flags);
}

DSCUDA_EXPORT cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* exec, cudaGraph_t graph,
                                                        unsigned long long flags) {
  return forward_to(cuGraphInstantiateWithFlags, exec, graph, flags);
}

DSCUDA_EXPORT cudaError_t cudaGraphInstantiateWithParams(cudaGraphExec_t* exec, cudaGraph_t graph,
                                                         cudaGraphInstantiateParams* parameters) {
  return forward_to(cuGraphInstantiateWithParams, exec, graph, twin(parameters));
}

DSCUDA_EXPORT cudaError_t cudaGraphExecDestroy(cudaGraphExec_t exec) {
  return forward_to(cuGraphExecDestroy, exec);
}

DSCUDA_EXPORT cudaError_t cudaGraphExecGetFlags(cudaGraphExec_t exec, unsigned long long* flags) {
  return forward_to(cuGraphExecGetFlags, exec, reinterpret_cast<cuuint64_t*>(flags));
}

DSCUDA_EXPORT cudaError_t cudaGraphUpload(cudaGraphExec_t exec, cudaStream_t stream) {
  return forward_to(cuGraphUpload, exec, stream);
}

DSCUDA_EXPORT cudaError_t cudaGraphLaunch(cudaGraphExec_t exec, cudaStream_t stream) {
  return forward_to(cuGraphLaunch, exec, stream);
}

DSCUDA_EXPORT cudaError_t cudaGraphExecUpdate(cudaGraphExec_t exec, cudaGraph_t graph,
                                              cudaGraphExecUpdateResultInfo* outcome) {
  return forward_to(cuGraphExecUpdate, exec, graph, twin(outcome));
}

DSCUDA_EXPORT cudaError_t cudaGraphNodeGetEnabled(cudaGraphExec_t exec, cudaGraphNode_t node,
                                                  unsigned* enabled) {
  return forward_to(cuGraphNodeGetEnabled, exec, node, enabled);
}

DSCUDA_EXPORT cudaError_t cudaGraphNodeSetEnabled(cudaGraphExec_t exec, cudaGraphNode_t node,
                                                  unsigned enabled) {
  return forward_to(cuGraphNodeSetEnabled, exec, node, enabled);
}

DSCUDA_EXPORT cudaError_t cudaGraphExecNodeSetParams(cudaGraphExec_t exec, cudaGraphNode_t node,
                                                     cudaGraphNodeParams* parameters) {
  return in_context([&] {
    CUgraphNodeParams converted = to_driver(required(parameters));
    return cuGraphExecNodeSetParams(exec, node, &converted);
  });
}

DSCUDA_EXPORT cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t exec, cudaGraphNode_t node,
                                                           const cudaKernelNodeParams* kernel) {
  return in_context([&] {
    const CUDA_KERNEL_NODE_PARAMS converted = to_driver(required(kernel));
    return cuGraphExecKernelNodeSetParams(exec, node, &converted);
  });
}

DSCUDA_EXPORT cudaError_t cudaGraphExecMemcpyNodeSetParams(cudaGraphExec_t exec, cudaGraphNode_t node,
                                                           const cudaMemcpy3DParms* copy) {
  return in_context([&] { return update_copy(exec, node, to_driver(required(copy))); });
}

DSCUDA_EXPORT cudaError_t cudaGraphExecMemcpyNodeSetParams1D(cudaGraphExec_t exec, cudaGraphNode_t node,
                                                             void* destination, const void* source,
                                                             size_t size, cudaMemcpyKind kind) {
  return in_context([&] {
    return update_copy(exec, node, to_driver(LinearCopy{destination, source, size, kind}));
  });
}

DSCUDA_EXPORT cudaError_t cudaGraphExecMemcpyNodeSetParamsToSymbol(cudaGraphExec_t exec, cudaGraphNode_t node,
                                                                   const void* symbol, const void* source,
                                                                   size_t size, size_t offset,
                                                                   cudaMemcpyKind kind) {
  return in_context(
      [&] { return update_copy(exec, node, to_driver(copy_to_symbol(symbol, source, size, offset, kind))); });
}

DSCUDA_EXPORT cudaError_t cudaGraphExecMemcpyNodeSetParamsFromSymbol(cudaGraphExec_t exec,
                                                                     cudaGraphNode_t node, void* destination,
                                                                     const void* symbol, size_t size,
                                                                     size_t offset, cudaMemcpyKind kind) {
  return in_context([&] {
    return update_copy(exec, node, to_driver(copy_from_symbol(destination, symbol, size, offset, kind)));
  });
}

DSCUDA_EXPORT cudaError_t cudaGraphExecMemsetNodeSetParams(cudaGraphExec_t exec, cudaGraphNode_t node,
                                                           const cudaMemsetParams* fill) {
  return in_context(
      [&] { return cuGraphExecMemsetNodeSetParams(exec, node, twin(fill), current_context()); });
}

DSCUDA_EXPORT cudaError_t cudaGraphExecHostNodeSetParams(cudaGraphExec_t exec, cudaGraphNode_t node,
                                                         const cudaHostNodeParams* call) {
  return forward_to(cuGraphExecHostNodeSetParams, exec, node, twin(call));
}

DSCUDA_EXPORT cudaError_t cudaGraphExecChildGraphNodeSetParams(cudaGraphExec_t exec, cudaGraphNode_t node,
                                                               cudaGraph_t child) {
  return forward_to(cuGraphExecChildGraphNodeSetParams, exec, node, child);
}

DSCUDA_EXPORT cudaError_t cudaGraphExecEventRecordNodeSetEvent(cudaGraphExec_t exec, cudaGraphNode_t node,
                                                               cudaEvent_t event) {
  return forward_to(cuGraphExecEventRecordNodeSetEvent, exec, node, event);
}

DSCUDA_EXPORT cudaError_t cudaGraphExecEventWaitNodeSetEvent(cudaGraphExec_t exec, cudaGraphNode_t node,
                                                             cudaEvent_t event) {
  return forward_to(cuGraphExecEventWaitNodeSetEvent, exec, node, event);
}
