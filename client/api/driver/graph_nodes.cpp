// Adding nodes to graphs, and reading and changing their parameters.
#include "client/api/driver/node_parameters.h"
#include "client/gpu/executable_graph.h"
#include "client/gpu/launch.h"

using namespace dscuda;
using namespace dscuda::client;

namespace {

// `make` gives the node's parameters, and may throw.
template <class Make>
CUresult add(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
             const Make& make) {
  return guarded([&] {
    CUgraphNodeParams parameters = make();
    check(cuGraphAddNode(node, graph, dependencies, nullptr, count, &parameters));
  });
}

// Sets them in the executable graph if there is one.
template <class Make>
CUresult set(std::optional<CUgraphExec> executable, CUgraphNode node, const Make& make) {
  return guarded([&] {
    CUgraphNodeParams parameters = make();
    check(executable ? cuGraphExecNodeSetParams(*executable, node, &parameters)
                     : cuGraphNodeSetParams(node, &parameters));
  });
}

template <class T, class Pick>
CUresult get(CUgraphNode node, CUgraphNodeType type, T* result, const Pick& pick) {
  return entry([&](Api& api) { needed(result) = pick(parameters_of(*node_of(api, node), type)); });
}

Launch& launch_of(Api& api, CUgraphNode node) {
  return needed(std::get_if<Launch>(&node_of(api, node)->operation));
}

void require_settable(const CUgraphNodeParams& parameters, const Node& node) {
  require(parameters.type == node.type() && parameters.type != CU_GRAPH_NODE_TYPE_MEM_ALLOC &&
          parameters.type != CU_GRAPH_NODE_TYPE_MEM_FREE);
}

using Parameters = const CUgraphNodeParams&;

}  // namespace

DSCUDA_EXPORT CUresult cuGraphAddNode(CUgraphNode* node, CUgraph handle, const CUgraphNode* dependencies,
                                      const CUgraphEdgeData* edges, size_t count,
                                      CUgraphNodeParams* parameters) {
  return entry([&](Api& api) {
    const auto graph = graph_of(api, handle);
    require(node &&
            !(needed(parameters).type == CU_GRAPH_NODE_TYPE_GRAPH && parameters->graph.graph == handle));
    *node = graph->add(operation_from(api, *parameters), {dependencies, count}, edges).handle<CUgraphNode>();
  });
}

DSCUDA_EXPORT CUresult cuGraphNodeSetParams(CUgraphNode handle, CUgraphNodeParams* parameters) {
  return entry([&](Api& api) {
    const auto node = node_of(api, handle);
    require_settable(needed(parameters), *node);
    node->set_operation(operation_from(api, *parameters));
  });
}

DSCUDA_EXPORT CUresult cuGraphExecNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                                CUgraphNodeParams* parameters) {
  return entry([&](Api& api) {
    require_settable(needed(parameters), *node_of(api, node));
    api.get<ExecutableGraph>(executable, CUDA_ERROR_INVALID_VALUE)
        ->set_operation(node, operation_from(api, *parameters));
  });
}

// The older calls for one kind of node: adding it, and setting it in a graph and in an executable one.
#define DSCUDA_NODE_CALLS(add_name, set_name, set_executable_name, Given, make)                       \
  DSCUDA_EXPORT CUresult add_name(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,  \
                                  size_t count, Given given) {                                        \
    return add(node, graph, dependencies, count, [&] { return make(given); });                        \
  }                                                                                                   \
  DSCUDA_EXPORT CUresult set_name(CUgraphNode node, Given given) {                                    \
    return set({}, node, [&] { return make(given); });                                                \
  }                                                                                                   \
  DSCUDA_EXPORT CUresult set_executable_name(CUgraphExec executable, CUgraphNode node, Given given) { \
    return set(executable, node, [&] { return make(given); });                                        \
  }

// The same, for the kinds whose calls also name a context.
#define DSCUDA_NODE_CALLS_IN_CONTEXT(add_name, set_name, set_executable_name, Given, make)           \
  DSCUDA_EXPORT CUresult add_name(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, \
                                  size_t count, Given given, CUcontext context) {                    \
    return add(node, graph, dependencies, count, [&] { return make(given, context); });              \
  }                                                                                                  \
  DSCUDA_EXPORT CUresult set_name(CUgraphNode node, Given given) {                                   \
    return set({}, node, [&] { return make(given); });                                               \
  }                                                                                                  \
  DSCUDA_EXPORT CUresult set_executable_name(CUgraphExec executable, CUgraphNode node, Given given,  \
                                             CUcontext context) {                                    \
    return set(executable, node, [&] { return make(given, context); });                              \
  }

DSCUDA_NODE_CALLS(cuGraphAddKernelNode, cuGraphKernelNodeSetParams, cuGraphExecKernelNodeSetParams,
                  const CUDA_KERNEL_NODE_PARAMS*, kernel_node)
DSCUDA_NODE_CALLS(cuGraphAddHostNode, cuGraphHostNodeSetParams, cuGraphExecHostNodeSetParams,
                  const CUDA_HOST_NODE_PARAMS*, host_node)
DSCUDA_NODE_CALLS(cuGraphAddEventRecordNode, cuGraphEventRecordNodeSetEvent,
                  cuGraphExecEventRecordNodeSetEvent, CUevent, record_node)
DSCUDA_NODE_CALLS(cuGraphAddEventWaitNode, cuGraphEventWaitNodeSetEvent, cuGraphExecEventWaitNodeSetEvent,
                  CUevent, wait_node)
DSCUDA_NODE_CALLS_IN_CONTEXT(cuGraphAddMemcpyNode, cuGraphMemcpyNodeSetParams, cuGraphExecMemcpyNodeSetParams,
                             const CUDA_MEMCPY3D*, copy_node)
DSCUDA_NODE_CALLS_IN_CONTEXT(cuGraphAddMemsetNode, cuGraphMemsetNodeSetParams, cuGraphExecMemsetNodeSetParams,
                             const CUDA_MEMSET_NODE_PARAMS*, fill_node)

DSCUDA_EXPORT CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph,
                                                const CUgraphNode* dependencies, size_t count,
                                                CUgraph child) {
  return add(node, graph, dependencies, count, [&] { return child_node(child); });
}

DSCUDA_EXPORT CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                                          CUgraph child) {
  return set(executable, node, [&] { return child_node(child); });
}

DSCUDA_EXPORT CUresult cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                           size_t count) {
  return add(node, graph, dependencies, count,
             [] { return CUgraphNodeParams{.type = CU_GRAPH_NODE_TYPE_EMPTY}; });
}

DSCUDA_EXPORT CUresult cuGraphAddMemAllocNode(CUgraphNode* node, CUgraph graph,
                                              const CUgraphNode* dependencies, size_t count,
                                              CUDA_MEM_ALLOC_NODE_PARAMS* given) {
  return guarded([&] {
    CUgraphNodeParams parameters{.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC};
    parameters.alloc = std::bit_cast<CUDA_MEM_ALLOC_NODE_PARAMS_v2>(needed(given));
    check(cuGraphAddNode(node, graph, dependencies, nullptr, count, &parameters));
    given->dptr = parameters.alloc.dptr;
  });
}

DSCUDA_EXPORT CUresult cuGraphAddMemFreeNode(CUgraphNode* node, CUgraph graph,
                                             const CUgraphNode* dependencies, size_t count,
                                             CUdeviceptr address) {
  CUgraphNodeParams parameters{.type = CU_GRAPH_NODE_TYPE_MEM_FREE};
  parameters.free = {address};
  return cuGraphAddNode(node, graph, dependencies, nullptr, count, &parameters);
}

DSCUDA_EXPORT CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* result) {
  return get(node, CU_GRAPH_NODE_TYPE_KERNEL, result,
             [](Parameters p) { return std::bit_cast<CUDA_KERNEL_NODE_PARAMS>(p.kernel); });
}

DSCUDA_EXPORT CUresult cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D* result) {
  return get(node, CU_GRAPH_NODE_TYPE_MEMCPY, result, [](Parameters p) { return p.memcpy.copyParams; });
}

DSCUDA_EXPORT CUresult cuGraphMemsetNodeGetParams(CUgraphNode node, CUDA_MEMSET_NODE_PARAMS* result) {
  return entry(
      [&](Api& api) { needed(result) = needed(std::get_if<Fill>(&node_of(api, node)->operation)).as_given; });
}

DSCUDA_EXPORT CUresult cuGraphHostNodeGetParams(CUgraphNode node, CUDA_HOST_NODE_PARAMS* result) {
  return get(node, CU_GRAPH_NODE_TYPE_HOST, result, [](Parameters p) {
    return CUDA_HOST_NODE_PARAMS{p.host.fn, p.host.userData};
  });
}

DSCUDA_EXPORT CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* result) {
  return get(node, CU_GRAPH_NODE_TYPE_GRAPH, result, [](Parameters p) { return p.graph.graph; });
}

DSCUDA_EXPORT CUresult cuGraphEventRecordNodeGetEvent(CUgraphNode node, CUevent* result) {
  return get(node, CU_GRAPH_NODE_TYPE_EVENT_RECORD, result, [](Parameters p) { return p.eventRecord.event; });
}

DSCUDA_EXPORT CUresult cuGraphEventWaitNodeGetEvent(CUgraphNode node, CUevent* result) {
  return get(node, CU_GRAPH_NODE_TYPE_WAIT_EVENT, result, [](Parameters p) { return p.eventWait.event; });
}

DSCUDA_EXPORT CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* result) {
  return get(node, CU_GRAPH_NODE_TYPE_MEM_ALLOC, result,
             [](Parameters p) { return std::bit_cast<CUDA_MEM_ALLOC_NODE_PARAMS>(p.alloc); });
}

DSCUDA_EXPORT CUresult cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr* result) {
  return get(node, CU_GRAPH_NODE_TYPE_MEM_FREE, result, [](Parameters p) { return p.free.dptr; });
}

DSCUDA_EXPORT CUresult cuGraphKernelNodeGetAttribute(CUgraphNode node, CUkernelNodeAttrID id,
                                                     CUkernelNodeAttrValue* value) {
  return entry([&](Api& api) {
    const CUlaunchAttributeValue* found = find_launch_attribute(launch_of(api, node), id);
    needed(value) = found ? *found : CUlaunchAttributeValue{};
  });
}

DSCUDA_EXPORT CUresult cuGraphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID id,
                                                     const CUkernelNodeAttrValue* value) {
  return entry([&](Api& api) { set_launch_attribute(launch_of(api, node), id, needed(value)); });
}

DSCUDA_EXPORT CUresult cuGraphKernelNodeCopyAttributes(CUgraphNode to, CUgraphNode from) {
  return entry([&](Api& api) { launch_of(api, to).attributes = launch_of(api, from).attributes; });
}
