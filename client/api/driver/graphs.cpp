// Graphs as wholes: their shape, their user objects, and running them.
#include <fmt/core.h>

#include <fstream>

#include "client/api/driver/node_parameters.h"
#include "client/gpu/executable_graph.h"

using namespace dscuda;
using namespace dscuda::client;

namespace {

struct Edge {
  CUgraphNode from;
  CUgraphNode to;
  CUgraphEdgeData data;
};

std::vector<Edge> edges_of(const Graph& graph) {
  std::vector<Edge> edges;
  for (const auto& node : graph.nodes()) {
    for (const Node::Edge& edge : node->dependencies) {
      edges.push_back({edge.from->handle<CUgraphNode>(), node->handle<CUgraphNode>(), edge.data});
    }
  }
  return edges;
}

// CUDA's way to return a list: with no arrays, its length; else as much as fits, and then nulls.
void return_edges(const std::vector<Edge>& edges, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data,
                  size_t* count) {
  const size_t room = std::exchange(needed(count), edges.size());
  if (!from && !to) return;
  *count = std::min(room, edges.size());
  for (size_t i = 0; i < room; ++i) {
    const Edge edge = i < edges.size() ? edges[i] : Edge{};
    require(data || std::bit_cast<std::uint64_t>(edge.data) == 0, CUDA_ERROR_LOSSY_QUERY);
    if (from) from[i] = edge.from;
    if (to) to[i] = edge.to;
    if (data) data[i] = edge.data;
  }
}

CUresult return_nodes(CUgraph graph, CUgraphNode* nodes, size_t* count, bool only_roots) {
  return entry([&](Api& api) {
    std::vector<Edge> found;
    for (const auto& node : graph_of(api, graph)->nodes()) {
      if (!only_roots || node->dependencies.empty()) found.push_back({node->handle<CUgraphNode>()});
    }
    return_edges(found, nodes, nullptr, nullptr, count);
  });
}

std::shared_ptr<ExecutableGraph> executable_of(Api& api, CUgraphExec executable) {
  return api.get<ExecutableGraph>(executable, CUDA_ERROR_INVALID_VALUE);
}

std::shared_ptr<UserObject> user_object_of(Api& api, CUuserObject object, unsigned count) {
  require(count > 0 && count <= INT_MAX);
  return api.get<UserObject>(object, CUDA_ERROR_INVALID_VALUE);
}

void release(Api& api, UserObject& object, unsigned count) {
  require(object.program_references >= count);
  if ((object.program_references -= count) == 0) api.registry().drop(object);
}

std::string dot_label(const Node& node) {
  constexpr const char* kNames[] = {"KERNEL",     "MEMCPY",       "MEMSET", "HOST", "GRAPH",     "EMPTY",
                                    "EVENT_WAIT", "EVENT_RECORD", "",       "",     "MEM_ALLOC", "MEM_FREE"};
  const auto* launch = std::get_if<Launch>(&node.operation);
  std::string label = launch ? launch->function->symbol : kNames[node.type()];
  std::replace_if(
      label.begin(), label.end(), [](char c) { return c == '"' || c == '\\'; }, '_');
  return label;
}

}  // namespace

DSCUDA_EXPORT CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  return entry([&](Api& api) {
    require(graph && flags == 0);
    *graph = api.registry().give<CUgraph>(std::make_shared<Graph>(api.registry()));
  });
}

DSCUDA_EXPORT CUresult cuGraphDestroy(CUgraph graph) {
  return entry([&](Api& api) { api.destroy<Graph>(graph, CUDA_ERROR_INVALID_VALUE); });
}

DSCUDA_EXPORT CUresult cuGraphClone(CUgraph* clone, CUgraph handle) {
  return entry([&](Api& api) {
    const auto graph = graph_of(api, handle);
    require(clone != nullptr);
    require(!graph->manages_memory(), CUDA_ERROR_NOT_SUPPORTED);
    *clone = api.registry().give<CUgraph>(graph->clone());
  });
}

DSCUDA_EXPORT CUresult cuGraphNodeFindInClone(CUgraphNode* node, CUgraphNode original, CUgraph clone) {
  return entry([&](Api& api) {
    needed(node) = needed(graph_of(api, clone)->clone_of(node_of(api, original)->id())).handle<CUgraphNode>();
  });
}

DSCUDA_EXPORT CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return entry([&](Api& api) { needed(type) = node_of(api, node)->type(); });
}

DSCUDA_EXPORT CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return return_nodes(graph, nodes, count, false);
}

DSCUDA_EXPORT CUresult cuGraphGetRootNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return return_nodes(graph, nodes, count, true);
}

DSCUDA_EXPORT CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode* from, CUgraphNode* to,
                                       CUgraphEdgeData* data, size_t* count) {
  return entry([&](Api& api) { return_edges(edges_of(*graph_of(api, graph)), from, to, data, count); });
}

DSCUDA_EXPORT CUresult cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* data,
                                                  size_t* count) {
  return entry([&](Api& api) {
    std::vector<Edge> edges;
    for (const Node::Edge& edge : node_of(api, node)->dependencies) {
      edges.push_back({edge.from->handle<CUgraphNode>(), node, edge.data});
    }
    return_edges(edges, nodes, nullptr, data, count);
  });
}

DSCUDA_EXPORT CUresult cuGraphNodeGetDependentNodes(CUgraphNode node, CUgraphNode* nodes,
                                                    CUgraphEdgeData* data, size_t* count) {
  return entry([&](Api& api) {
    std::vector<Edge> edges = edges_of(node_of(api, node)->graph);
    std::erase_if(edges, [&](const Edge& edge) { return edge.from != node; });
    return_edges(edges, nullptr, nodes, data, count);
  });
}

DSCUDA_EXPORT CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                              const CUgraphEdgeData* data, size_t count) {
  return entry([&](Api& api) {
    require(count == 0 || (from && to));
    for (size_t i = 0; i < count; ++i)
      graph_of(api, graph)->connect(from[i], to[i], data ? data[i] : CUgraphEdgeData{});
  });
}

DSCUDA_EXPORT CUresult cuGraphRemoveDependencies(CUgraph graph, const CUgraphNode* from,
                                                 const CUgraphNode* to, const CUgraphEdgeData*,
                                                 size_t count) {
  return entry([&](Api& api) {
    require(count == 0 || (from && to));
    for (size_t i = 0; i < count; ++i) graph_of(api, graph)->disconnect(from[i], to[i]);
  });
}

DSCUDA_EXPORT CUresult cuGraphDestroyNode(CUgraphNode handle) {
  return entry([&](Api& api) {
    const auto node = node_of(api, handle);
    node->graph.remove(*node);
  });
}

DSCUDA_EXPORT CUresult cuGraphDebugDotPrint(CUgraph handle, const char* path, unsigned) {
  return entry([&](Api& api) {
    const auto graph = graph_of(api, handle);
    std::ofstream file(&needed(path));
    file << "digraph dot {\n";
    for (const auto& node : graph->nodes()) {
      file << fmt::format("  n{} [label=\"{}\"];\n", raw(node->id()), dot_label(*node));
      for (const Node::Edge& edge : node->dependencies)
        file << fmt::format("  n{} -> n{};\n", raw(edge.from->id()), raw(node->id()));
    }
    require((file << "}\n").flush().good(), CUDA_ERROR_OPERATING_SYSTEM);
  });
}

DSCUDA_EXPORT CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destroy, unsigned count,
                                          unsigned flags) {
  return entry([&](Api& api) {
    require(object && destroy && count > 0 && count <= INT_MAX && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    const auto created =
        std::make_shared<UserObject>(api.registry(), [&finalizers = api.shared().finalizers, destroy, data] {
          finalizers.emplace_back([=] { destroy(data); });
        });
    created->program_references = count;
    *object = api.registry().give<CUuserObject>(created);
  });
}

DSCUDA_EXPORT CUresult cuUserObjectRetain(CUuserObject handle, unsigned count) {
  return entry([&](Api& api) {
    const auto object = user_object_of(api, handle, count);
    object->program_references += count;
    api.registry().give<CUuserObject>(object);
  });
}

DSCUDA_EXPORT CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
  return entry([&](Api& api) { release(api, *user_object_of(api, object, count), count); });
}

DSCUDA_EXPORT CUresult cuGraphRetainUserObject(CUgraph handle, CUuserObject given, unsigned count,
                                               unsigned flags) {
  return entry([&](Api& api) {
    require(flags <= CU_GRAPH_USER_OBJECT_MOVE);
    const auto graph = graph_of(api, handle);
    const auto object = user_object_of(api, given, count);
    if (flags == CU_GRAPH_USER_OBJECT_MOVE) release(api, *object, count);
    graph->user_objects[object] += count;
  });
}

DSCUDA_EXPORT CUresult cuGraphReleaseUserObject(CUgraph graph, CUuserObject object, unsigned count) {
  return entry([&](Api& api) {
    auto& held = graph_of(api, graph)->user_objects;
    const auto found = held.find(user_object_of(api, object, count));
    require(found != held.end() && found->second >= count);
    if ((found->second -= count) == 0) held.erase(found);
  });
}

DSCUDA_EXPORT CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                                   unsigned long long flags) {
  return entry([&](Api& api) {
    require(executable && flags < 2 * CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
    const ObjectId context = api.context()->id();
    *executable = api.registry().give<CUgraphExec>(
        std::make_shared<ExecutableGraph>(*graph_of(api, graph), flags), context);
  });
}

DSCUDA_EXPORT CUresult cuGraphInstantiateWithParams(CUgraphExec* executable, CUgraph graph,
                                                    CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  if (!parameters) return CUDA_ERROR_INVALID_VALUE;
  const CUresult status = cuGraphInstantiateWithFlags(executable, graph, parameters->flags);
  parameters->hErrNode_out = nullptr;
  parameters->result_out =
      status == CUDA_SUCCESS ? CUDA_GRAPH_INSTANTIATE_SUCCESS : CUDA_GRAPH_INSTANTIATE_ERROR;
  const bool upload = status == CUDA_SUCCESS && (parameters->flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) != 0;
  return upload ? cuGraphUpload(*executable, parameters->hUploadStream) : status;
}

DSCUDA_EXPORT CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return entry([&](Api& api) {
    executable_of(api, executable)->await_user_objects();
    api.destroy<ExecutableGraph>(executable, CUDA_ERROR_INVALID_VALUE);
  });
}

DSCUDA_EXPORT CUresult cuGraphExecGetFlags(CUgraphExec executable, cuuint64_t* flags) {
  return entry([&](Api& api) {
    needed(flags) = executable_of(api, executable)->flags & ~cuuint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD};
  });
}

DSCUDA_EXPORT CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph,
                                         CUgraphExecUpdateResultInfo* result) {
  return entry([&](Api& api) {
    require(result != nullptr);
    *result = executable_of(api, executable)->update(*graph_of(api, graph));
    return result->result == CU_GRAPH_EXEC_UPDATE_SUCCESS ? CUDA_SUCCESS
                                                          : CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
  });
}

DSCUDA_EXPORT CUresult cuGraphNodeSetEnabled(CUgraphExec executable, CUgraphNode node, unsigned enabled) {
  return entry([&](Api& api) { executable_of(api, executable)->set_enabled(node, enabled != 0); });
}

DSCUDA_EXPORT CUresult cuGraphNodeGetEnabled(CUgraphExec executable, CUgraphNode node, unsigned* enabled) {
  return entry([&](Api& api) { needed(enabled) = executable_of(api, executable)->node(node).enabled; });
}

DSCUDA_EXPORT CUresult cuGraphUpload(CUgraphExec executable, CUstream stream) {
  return entry([&](Api& api) { executable_of(api, executable)->prepare(*api.stream(stream)->session); });
}

DSCUDA_EXPORT CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return entry([&](Api& api) { executable_of(api, executable)->launch(api.stream(stream)); });
}
