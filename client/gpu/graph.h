// A graph as the program builds it. It lives in the client, so building, capturing and inspecting
// one take no round trip.
#pragma once

#include <unordered_map>

#include "client/gpu/operation.h"

namespace dscuda::client {

// Runs the program's function when the last reference is gone.
class UserObject : public Object {
 public:
  UserObject(Registry& registry, std::function<void()> on_end)
      : Object(registry), on_end_(std::move(on_end)) {}
  ~UserObject() override { on_end_(); }

  std::uint64_t program_references = 0;

 private:
  std::function<void()> on_end_;
};

struct Node : Object {
  struct Edge {
    Node* from;
    CUgraphEdgeData data;
  };

  Node(Graph& owner, Operation what);

  CUgraphNodeType type() const;

  // Takes one of the same type. A kernel node keeps its launch attributes.
  void set_operation(Operation replacement);

  Graph& graph;
  Operation operation;
  std::vector<Edge> dependencies;
  ObjectId original = ObjectId::none;  // The node that this was cloned from.
  bool enabled = true;
  std::vector<void*> argument_pointers;  // What the program was last shown of a launch.
};

class Graph : public Object {
 public:
  static constexpr unsigned kMaxNesting = 64;

  using Object::Object;

  const std::vector<std::shared_ptr<Node>>& nodes() const { return nodes_; }

  // Throws unless the node is one of this graph's.
  Node& node(CUgraphNode handle) const;
  Node* clone_of(ObjectId original) const;

  Node& add(Operation operation, std::span<const CUgraphNode> dependencies,
            const CUgraphEdgeData* edge_data = nullptr);
  void connect(CUgraphNode from, CUgraphNode to, const CUgraphEdgeData& data);
  void disconnect(CUgraphNode from, CUgraphNode to);
  void remove(Node& node);

  // Child graphs are cloned too.
  std::shared_ptr<Graph> clone() const;

  // Each node after its dependencies, and otherwise as they were added. Throws on a cycle.
  std::vector<Node*> in_order() const;

  bool manages_memory() const;
  unsigned nesting() const;

  std::map<std::shared_ptr<UserObject>, std::uint64_t> user_objects;

 private:
  std::vector<std::shared_ptr<Node>> nodes_;
  std::unordered_map<ObjectId, Node*> clones_;
};

}  // namespace dscuda::client
