// What the kernel says of this machine's sockets. Unlike a packet, it cannot be forged by another user.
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

  // Whether TCP is established between these ends. With an empty far end: whether it listens on the near one.
  bool joins(const Address& near_end, const Address& far_end) const;
};

// The kernel lists a page of sockets at a time, and finds its place again by counting. So in a longer list, a
// socket that closes meanwhile hides another. Such a list proves that a socket exists, never that none does.
struct SocketList {
  std::vector<LocalSocket> sockets;
  bool is_exact = true;
};

SocketList ipv4_udp_sockets(std::uint16_t port);

// Of the TCP socket that listens on exactly this address and port.
std::optional<uid_t> owner_of_listener(const Address& address);

// The Unix user at the other end of a TCP connection. Nothing when the peer is not on loopback or has closed
// its socket: the kernel reports closed sockets as root's.
std::optional<uid_t> loopback_peer_user(int socket);

}  // namespace dscuda
