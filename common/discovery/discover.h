// Finding the pool's nodes (common/schema/discovery.capnp).
#pragma once

#include <optional>

#include "common/discovery/node.h"
#include "common/keys/credentials.h"
#include "common/servers/server_list.h"

namespace dscuda::discovery {

struct FoundNode {
  ServerName server;  // Its daemon, with GPU 0.
  NodeAdvert advert;
};

// Asks where the environment says, and gives each node that answers once, in an order that stays the
// same from run to run. Without credentials it stays on loopback. Throws an Error only for a bad setting.
std::vector<FoundNode> discover(const std::optional<Credentials>& credentials);

// The GPUs that take jobs, the most promising first.
std::vector<ServerName> best_first(const std::vector<FoundNode>& nodes);

}  // namespace dscuda::discovery
