// Between the parameters of a graph's nodes and the operations that they stand for.
#pragma once

#include "client/api/driver/entry.h"
#include "client/gpu/graph.h"

namespace dscuda::client {

// An allocation's address is written back to `parameters`.
Operation operation_from(Api& api, CUgraphNodeParams& parameters);

// What the result points to lasts until the node changes.
CUgraphNodeParams parameters_of(Node& node, CUgraphNodeType expected);

// The general form of each older call's arguments.
CUgraphNodeParams kernel_node(const CUDA_KERNEL_NODE_PARAMS* given);
CUgraphNodeParams copy_node(const CUDA_MEMCPY3D* given, CUcontext context = nullptr);
CUgraphNodeParams fill_node(const CUDA_MEMSET_NODE_PARAMS* given, CUcontext context = nullptr);
CUgraphNodeParams host_node(const CUDA_HOST_NODE_PARAMS* given);
CUgraphNodeParams child_node(CUgraph graph);
CUgraphNodeParams record_node(CUevent event);
CUgraphNodeParams wait_node(CUevent event);

inline std::shared_ptr<Graph> graph_of(Api& api, CUgraph graph) {
  return api.get<Graph>(graph, CUDA_ERROR_INVALID_VALUE);
}
inline std::shared_ptr<Node> node_of(Api& api, CUgraphNode node) {
  return api.get<Node>(node, CUDA_ERROR_INVALID_VALUE);
}

}  // namespace dscuda::client
