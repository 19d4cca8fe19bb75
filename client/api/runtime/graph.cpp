// A graph's life, its shape, and the user objects it keeps alive.
#include "client/api/runtime/entry.h"
#include "client/api/runtime/twins.h"

using namespace dscuda::client::runtime;

DSCUDA_EXPORT cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags) {
  return forward_to(cuGraphCreate, graph, flags);
}

DSCUDA_EXPORT cudaError_t cudaGraphClone(cudaGraph_t* clone, cudaGraph_t original) {
  return forward_to(cuGraphClone, clone, original);
}

DSCUDA_EXPORT cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return forward_to(cuGraphDestroy, graph); }

DSCUDA_EXPORT cudaError_t cudaGraphDestroyNode(cudaGraphNode_t node) {
  return forward_to(cuGraphDestroyNode, node);
}

DSCUDA_EXPORT cudaError_t cudaGraphNodeFindInClone(cudaGraphNode_t* node, cudaGraphNode_t original,
                                                   cudaGraph_t clone) {
  return forward_to(cuGraphNodeFindInClone, node, original, clone);
}

DSCUDA_EXPORT cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* type) {
  return forward_to(cuGraphNodeGetType, node, twin(type));
}

DSCUDA_EXPORT cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return forward_to(cuGraphGetNodes, graph, nodes, count);
}

DSCUDA_EXPORT cudaError_t cudaGraphGetRootNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return forward_to(cuGraphGetRootNodes, graph, nodes, count);
}

DSCUDA_EXPORT cudaError_t cudaGraphGetEdges(cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to,
                                            cudaGraphEdgeData* edges, size_t* count) {
  return forward_to(cuGraphGetEdges, graph, from, to, twin(edges), count);
}

DSCUDA_EXPORT cudaError_t cudaGraphNodeGetDependencies(cudaGraphNode_t node, cudaGraphNode_t* nodes,
                                                       cudaGraphEdgeData* edges, size_t* count) {
  return forward_to(cuGraphNodeGetDependencies, node, nodes, twin(edges), count);
}

DSCUDA_EXPORT cudaError_t cudaGraphNodeGetDependentNodes(cudaGraphNode_t node, cudaGraphNode_t* nodes,
                                                         cudaGraphEdgeData* edges, size_t* count) {
  return forward_to(cuGraphNodeGetDependentNodes, node, nodes, twin(edges), count);
}

DSCUDA_EXPORT cudaError_t cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t* from,
                                                   const cudaGraphNode_t* to, const cudaGraphEdgeData* edges,
                                                   size_t count) {
  return forward_to(cuGraphAddDependencies, graph, from, to, twin(edges), count);
}

DSCUDA_EXPORT cudaError_t cudaGraphRemoveDependencies(cudaGraph_t graph, const cudaGraphNode_t* from,
                                                      const cudaGraphNode_t* to,
                                                      const cudaGraphEdgeData* edges, size_t count) {
  return forward_to(cuGraphRemoveDependencies, graph, from, to, twin(edges), count);
}

DSCUDA_EXPORT cudaError_t cudaGraphDebugDotPrint(cudaGraph_t graph, const char* path, unsigned flags) {
  return forward_to(cuGraphDebugDotPrint, graph, path, flags);
}

DSCUDA_EXPORT cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* user_data,
                                               cudaHostFn_t destroy, unsigned references, unsigned flags) {
  return forward_to(cuUserObjectCreate, object, user_data, destroy, references, flags);
}

DSCUDA_EXPORT cudaError_t cudaUserObjectRetain(cudaUserObject_t object, unsigned count) {
  return forward_to(cuUserObjectRetain, object, count);
}

DSCUDA_EXPORT cudaError_t cudaUserObjectRelease(cudaUserObject_t object, unsigned count) {
  return forward_to(cuUserObjectRelease, object, count);
}

DSCUDA_EXPORT cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object,
                                                    unsigned count, unsigned flags) {
  return forward_to(cuGraphRetainUserObject, graph, object, count, flags);
}

DSCUDA_EXPORT cudaError_t cudaGraphReleaseUserObject(cudaGraph_t graph, cudaUserObject_t object,
                                                     unsigned count) {
  return forward_to(cuGraphReleaseUserObject, graph, object, count);
}
