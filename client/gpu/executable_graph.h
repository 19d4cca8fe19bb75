// An instantiated graph. Each run of nodes that need only the GPU becomes a real graph on the server,
// with its branches intact. Nodes that involve the host go between those as ordinary operations.
#pragma once

#include "client/gpu/graph.h"

namespace dscuda::client {

class ExecutableGraph : public Object {
 public:
  ExecutableGraph(const Graph& graph, std::uint64_t instantiation_flags);

  const std::uint64_t flags;

  // This one's copy of a node of the graph that it was made from.
  const Node& node(CUgraphNode original) const { return find(original); }
  void set_operation(CUgraphNode original, Operation operation);
  void set_enabled(CUgraphNode original, bool enabled);

  // Takes the parameters of a graph of the same shape, or says why it cannot.
  CUgraphExecUpdateResultInfo update(const Graph& graph);

  void prepare(Session& session);
  void launch(const std::shared_ptr<Stream>& stream);

  // The program's destructors may not run while a launch could still use what they destroy.
  void await_user_objects() const;

 private:
  struct Plan {
    std::weak_ptr<Session> session;
    std::vector<Operation> steps;
    std::vector<Operation> memory_nodes;
  };

  Node& find(CUgraphNode original) const;

  std::shared_ptr<Graph> graph_;
  std::shared_ptr<const Plan> plan_;     // Null after a change.
  std::shared_ptr<Stream> last_stream_;  // The program may destroy it while the launch is under way.
};

}  // namespace dscuda::client
