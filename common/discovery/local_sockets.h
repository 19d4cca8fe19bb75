// What the kernel says of this machine's sockets. Unlike a packet, it cannot be forged by another user.
#pragma once

#include <sys/types.h>

#include "common/discovery/datagram.h"

namespace dscuda::discovery {

// Of the TCP socket that listens on exactly this endpoint.
std::optional<uid_t> owner_of_listener(const Endpoint& endpoint);

struct UdpSocket {
  Endpoint bound;
  uid_t owner = 0;
  bool has_unread = false;
};

std::vector<UdpSocket> ipv4_udp_sockets();

}  // namespace dscuda::discovery
