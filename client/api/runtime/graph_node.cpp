// Adding nodes of each kind to a graph, and reading and changing their parameters.
#include "client/api/runtime/copy_params.h"
#include "client/api/runtime/entry.h"
#include "client/api/runtime/node_params.h"
#include "client/api/runtime/twins.h"

using namespace dscuda::client::runtime;

namespace {

CUresult add_copy(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                  const CUDA_MEMCPY3D& copy) {
  return cuGraphAddMemcpyNode(node, graph, after, count, &copy, current_context());
}

CUresult set_copy(CUgraphNode node, const CUDA_MEMCPY3D& copy) {
  return cuGraphMemcpyNodeSetParams(node, &copy);
}

}  // namespace

DSCUDA_EXPORT cudaError_t cudaGraphAddNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                           const cudaGraphNode_t* after, const cudaGraphEdgeData* edges,
                                           size_t count, cudaGraphNodeParams* parameters) {
  return in_context([&] {
    CUgraphNodeParams converted = to_driver(required(parameters));
    check(cuGraphAddNode(node, graph, after, twin(edges), count, &converted));
    if (parameters->type == cudaGraphNodeTypeMemAlloc)
      parameters->alloc.dptr = pointer_to(converted.alloc.dptr);
  });
}

DSCUDA_EXPORT cudaError_t cudaGraphNodeSetParams(cudaGraphNode_t node, cudaGraphNodeParams* parameters) {
  return in_context([&] {
    CUgraphNodeParams converted = to_driver(required(parameters));
    return cuGraphNodeSetParams(node, &converted);
  });
}

DSCUDA_EXPORT cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                                 const cudaGraphNode_t* after, size_t count,
                                                 const cudaKernelNodeParams* kernel) {
  return in_context([&] {
    const CUDA_KERNEL_NODE_PARAMS converted = to_driver(required(kernel));
    return cuGraphAddKernelNode(node, graph, after, count, &converted);
  });
}

DSCUDA_EXPORT cudaError_t cudaGraphKernelNodeGetParams(cudaGraphNode_t node, cudaKernelNodeParams* kernel) {
  return in_context([&] {
    CUDA_KERNEL_NODE_PARAMS stored{};
    check(cuGraphKernelNodeGetParams(node, &stored));
    required(kernel) = to_runtime(stored);
  });
}

DSCUDA_EXPORT cudaError_t cudaGraphKernelNodeSetParams(cudaGraphNode_t node,
                                                       const cudaKernelNodeParams* kernel) {
  return in_context([&] {
    const CUDA_KERNEL_NODE_PARAMS converted = to_driver(required(kernel));
    return cuGraphKernelNodeSetParams(node, &converted);
  });
}

DSCUDA_EXPORT cudaError_t cudaGraphKernelNodeGetAttribute(cudaGraphNode_t node,
                                                          cudaKernelNodeAttrID attribute,
                                                          cudaKernelNodeAttrValue* value) {
  return forward_to(cuGraphKernelNodeGetAttribute, node, twin(attribute), twin(value));
}

DSCUDA_EXPORT cudaError_t cudaGraphKernelNodeSetAttribute(cudaGraphNode_t node,
                                                          cudaKernelNodeAttrID attribute,
                                                          const cudaKernelNodeAttrValue* value) {
  return forward_to(cuGraphKernelNodeSetAttribute, node, twin(attribute), twin(value));
}

DSCUDA_EXPORT cudaError_t cudaGraphKernelNodeCopyAttributes(cudaGraphNode_t destination,
                                                            cudaGraphNode_t source) {
  return forward_to(cuGraphKernelNodeCopyAttributes, destination, source);
}

DSCUDA_EXPORT cudaError_t cudaGraphAddMemcpyNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                                 const cudaGraphNode_t* after, size_t count,
                                                 const cudaMemcpy3DParms* copy) {
  return in_context([&] { return add_copy(node, graph, after, count, to_driver(required(copy))); });
}

DSCUDA_EXPORT cudaError_t cudaGraphAddMemcpyNode1D(cudaGraphNode_t* node, cudaGraph_t graph,
                                                   const cudaGraphNode_t* after, size_t count,
                                                   void* destination, const void* source, size_t size,
                                                   cudaMemcpyKind kind) {
  return in_context([&] {
    return add_copy(node, graph, after, count, to_driver(LinearCopy{destination, source, size, kind}));
  });
}

DSCUDA_EXPORT cudaError_t cudaGraphAddMemcpyNodeToSymbol(cudaGraphNode_t* node, cudaGraph_t graph,
                                                         const cudaGraphNode_t* after, size_t count,
                                                         const void* symbol, const void* source, size_t size,
                                                         size_t offset, cudaMemcpyKind kind) {
  return in_context([&] {
    return add_copy(node, graph, after, count, to_driver(copy_to_symbol(symbol, source, size, offset, kind)));
  });
}

DSCUDA_EXPORT cudaError_t cudaGraphAddMemcpyNodeFromSymbol(cudaGraphNode_t* node, cudaGraph_t graph,
                                                           const cudaGraphNode_t* after, size_t count,
                                                           void* destination, const void* symbol, size_t size,
                                                           size_t offset, cudaMemcpyKind kind) {
  return in_context([&] {
    return add_copy(node, graph, after, count,
                    to_driver(copy_from_symbol(destination, symbol, size, offset, kind)));
  });
}

DSCUDA_EXPORT cudaError_t cudaGraphMemcpyNodeGetParams(cudaGraphNode_t node, cudaMemcpy3DParms* copy) {
  return in_context([&] {
    CUDA_MEMCPY3D stored{};
    check(cuGraphMemcpyNodeGetParams(node, &stored));
    required(copy) = to_runtime(stored);
  });
}

DSCUDA_EXPORT cudaError_t cudaGraphMemcpyNodeSetParams(cudaGraphNode_t node, const cudaMemcpy3DParms* copy) {
  return in_context([&] { return set_copy(node, to_driver(required(copy))); });
}

DSCUDA_EXPORT cudaError_t cudaGraphMemcpyNodeSetParams1D(cudaGraphNode_t node, void* destination,
                                                         const void* source, size_t size,
                                                         cudaMemcpyKind kind) {
  return in_context([&] { return set_copy(node, to_driver(LinearCopy{destination, source, size, kind})); });
}

DSCUDA_EXPORT cudaError_t cudaGraphMemcpyNodeSetParamsToSymbol(cudaGraphNode_t node, const void* symbol,
                                                               const void* source, size_t size, size_t offset,
                                                               cudaMemcpyKind kind) {
  return in_context(
      [&] { return set_copy(node, to_driver(copy_to_symbol(symbol, source, size, offset, kind))); });
}

DSCUDA_EXPORT cudaError_t cudaGraphMemcpyNodeSetParamsFromSymbol(cudaGraphNode_t node, void* destination,
                                                                 const void* symbol, size_t size,
                                                                 size_t offset, cudaMemcpyKind kind) {
  return in_context(
      [&] { return set_copy(node, to_driver(copy_from_symbol(destination, symbol, size, offset, kind))); });
}

DSCUDA_EXPORT cudaError_t cudaGraphAddMemsetNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                                 const cudaGraphNode_t* after, size_t count,
                                                 const cudaMemsetParams* fill) {
  return in_context(
      [&] { return cuGraphAddMemsetNode(node, graph, after, count, twin(fill), current_context()); });
}

DSCUDA_EXPORT cudaError_t cudaGraphMemsetNodeGetParams(cudaGraphNode_t node, cudaMemsetParams* fill) {
  return forward_to(cuGraphMemsetNodeGetParams, node, twin(fill));
}

DSCUDA_EXPORT cudaError_t cudaGraphMemsetNodeSetParams(cudaGraphNode_t node, const cudaMemsetParams* fill) {
  return forward_to(cuGraphMemsetNodeSetParams, node, twin(fill));
}

DSCUDA_EXPORT cudaError_t cudaGraphAddHostNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                               const cudaGraphNode_t* after, size_t count,
                                               const cudaHostNodeParams* call) {
  return forward_to(cuGraphAddHostNode, node, graph, after, count, twin(call));
}

DSCUDA_EXPORT cudaError_t cudaGraphHostNodeGetParams(cudaGraphNode_t node, cudaHostNodeParams* call) {
  return forward_to(cuGraphHostNodeGetParams, node, twin(call));
}

DSCUDA_EXPORT cudaError_t cudaGraphHostNodeSetParams(cudaGraphNode_t node, const cudaHostNodeParams* call) {
  return forward_to(cuGraphHostNodeSetParams, node, twin(call));
}

DSCUDA_EXPORT cudaError_t cudaGraphAddChildGraphNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                                     const cudaGraphNode_t* after, size_t count,
                                                     cudaGraph_t child) {
  return forward_to(cuGraphAddChildGraphNode, node, graph, after, count, child);
}

DSCUDA_EXPORT cudaError_t cudaGraphChildGraphNodeGetGraph(cudaGraphNode_t node, cudaGraph_t* child) {
  return forward_to(cuGraphChildGraphNodeGetGraph, node, child);
}

DSCUDA_EXPORT cudaError_t cudaGraphAddEmptyNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                                const cudaGraphNode_t* after, size_t count) {
  return forward_to(cuGraphAddEmptyNode, node, graph, after, count);
}

DSCUDA_EXPORT cudaError_t cudaGraphAddEventRecordNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                                      const cudaGraphNode_t* after, size_t count,
                                                      cudaEvent_t event) {
  return forward_to(cuGraphAddEventRecordNode, node, graph, after, count, event);
}

DSCUDA_EXPORT cudaError_t cudaGraphEventRecordNodeGetEvent(cudaGraphNode_t node, cudaEvent_t* event) {
  return forward_to(cuGraphEventRecordNodeGetEvent, node, event);
}

DSCUDA_EXPORT cudaError_t cudaGraphEventRecordNodeSetEvent(cudaGraphNode_t node, cudaEvent_t event) {
  return forward_to(cuGraphEventRecordNodeSetEvent, node, event);
}

DSCUDA_EXPORT cudaError_t cudaGraphAddEventWaitNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                                    const cudaGraphNode_t* after, size_t count,
                                                    cudaEvent_t event) {
  return forward_to(cuGraphAddEventWaitNode, node, graph, after, count, event);
}

DSCUDA_EXPORT cudaError_t cudaGraphEventWaitNodeGetEvent(cudaGraphNode_t node, cudaEvent_t* event) {
  return forward_to(cuGraphEventWaitNodeGetEvent, node, event);
}

DSCUDA_EXPORT cudaError_t cudaGraphEventWaitNodeSetEvent(cudaGraphNode_t node, cudaEvent_t event) {
  return forward_to(cuGraphEventWaitNodeSetEvent, node, event);
}

DSCUDA_EXPORT cudaError_t cudaGraphAddMemAllocNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                                   const cudaGraphNode_t* after, size_t count,
                                                   cudaMemAllocNodeParams* allocation) {
  return forward_to(cuGraphAddMemAllocNode, node, graph, after, count, twin(allocation));
}

DSCUDA_EXPORT cudaError_t cudaGraphMemAllocNodeGetParams(cudaGraphNode_t node,
                                                         cudaMemAllocNodeParams* allocation) {
  return forward_to(cuGraphMemAllocNodeGetParams, node, twin(allocation));
}

DSCUDA_EXPORT cudaError_t cudaGraphAddMemFreeNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                                  const cudaGraphNode_t* after, size_t count, void* pointer) {
  return forward_to(cuGraphAddMemFreeNode, node, graph, after, count, address_of(pointer));
}

DSCUDA_EXPORT cudaError_t cudaGraphMemFreeNodeGetParams(cudaGraphNode_t node, void* pointer_out) {
  return forward_to(cuGraphMemFreeNodeGetParams, node, static_cast<CUdeviceptr*>(pointer_out));
}
