// Discovery's packets to and from bytes (common/schema/discovery.capnp). Anyone can send a packet, so
// one that is not right in every way reads as nothing, and is never an error.
#pragma once

#include "common/discovery/datagram.h"
#include "common/discovery/node.h"
#include "common/keys/key.h"

namespace dscuda::discovery {

using Packet = std::vector<std::byte>;
using Nonce = std::array<std::uint8_t, 24>;

Nonce random_nonce();
NodeId random_node_id();
std::uint32_t short_id(const NodeId& id);

// What one client and the nodes of its cluster have in common.
struct Seal {
  Key client{};
  Key shared{};

  // Nothing if `other_public` is not a usable key.
  static std::optional<Seal> agree(const Key& client, const Key& own_secret, const Key& other_public);
};

struct Query {
  Nonce nonce{};
  std::uint32_t user = 0;
  std::vector<std::uint32_t> heard;
};

struct Reply {
  Nonce query{};
  std::optional<Ip> address;
  NodeAdvert advert;  // With the GPUs of this packet only.
  unsigned gpu_count = 0;
  unsigned first_gpu = 0;
};

// Without a seal, these write and accept only unsealed packets.
Packet write_query(const Query& query, const std::optional<Seal>& seal);
std::optional<Query> read_query(Bytes packet, const std::optional<Seal>& seal);
std::vector<Packet> write_replies(const Nonce& query, const NodeAdvert& advert,
                                  const std::optional<Ip>& address, const std::optional<Seal>& seal);
std::optional<Reply> read_reply(Bytes packet, const std::optional<Seal>& seal);

// The public key that a sealed query claims.
std::optional<Key> client_of(Bytes packet);

// A query on its way to the other daemons of a machine.
struct Relayed {
  Endpoint client;
  Endpoint asked;
  Bytes packet;
};

bool is_of_any_version(Bytes packet);
Packet write_relayed(const Relayed& relayed);
std::optional<Relayed> read_relayed(Bytes packet);

}  // namespace dscuda::discovery
