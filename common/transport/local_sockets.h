// What the kernel says of this machine's sockets. Unlike a packet, it cannot be forged by another user.
//
// The kernel lists a page of sockets at a time, and finds its place again by counting. So in a longer list,
// a socket that closes meanwhile hides an unrelated one, and a socket that opens repeats one.
#pragma once

#include <sys/types.h>

#include "common/transport/address.h"

namespace dscuda {

struct LocalSocket {
  Address bound;
  Address peer;
  unsigned state = 0;  // TCP_LISTEN and the like.
  bool has_unread = false;
  uid_t owner = 0;
  unsigned long inode = 0;  // 0 once no process holds the socket.
};

struct SocketList {
  std::vector<LocalSocket> sockets;
  bool is_exact = true;
};

SocketList ipv4_udp_sockets();

// Of the TCP socket that listens on exactly this address and port.
std::optional<uid_t> owner_of_listener(const Address& address);

// One end of an established TCP connection.
std::optional<LocalSocket> find_connected(const Address& bound, const Address& peer);

}  // namespace dscuda
