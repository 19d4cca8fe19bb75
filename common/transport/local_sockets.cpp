#include "common/transport/local_sockets.h"

#include <netinet/tcp.h>

#include <algorithm>

#include "common/transport/proc_net.h"
#include "common/transport/sock_diag.h"

namespace dscuda {
namespace {

bool is_same(const Address& a, const Address& b) {
  return a.port() == b.port() && std::ranges::equal(a.ip(), b.ip());
}

std::optional<uid_t> owner_of_tcp(const Address& bound, const Address& peer) {
  auto socket = sock_diag::find_tcp(bound, peer);
  if (!socket) socket = proc_net::find_tcp(bound, peer);
  if (!socket || socket->inode == 0) return std::nullopt;
  return socket->owner;
}

}  // namespace

bool LocalSocket::joins(const Address& near_end, const Address& far_end) const {
  if (!is_same(bound, near_end)) return false;
  return far_end.port() == 0 ? state == TCP_LISTEN : state == TCP_ESTABLISHED && is_same(peer, far_end);
}

SocketList ipv4_udp_sockets(std::uint16_t port) {
  auto list = sock_diag::ipv4_udp_sockets(port);
  return list ? *std::move(list) : proc_net::ipv4_udp_sockets(port);
}

std::optional<uid_t> owner_of_listener(const Address& address) { return owner_of_tcp(address, Address()); }

std::optional<uid_t> loopback_peer_user(int socket) {
  const auto local = Address::local_end(socket);
  const auto peer = Address::remote_end(socket);
  if (!local || !peer || !peer->is_loopback()) return std::nullopt;
  return owner_of_tcp(*peer, *local);
}

}  // namespace dscuda
