#include "common/transport/peer_user.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cstring>

#include "common/base/unique_fd.h"
#include "common/transport/local_sockets.h"

namespace dscuda {
namespace {

std::optional<LocalSocket> ask_sock_diag(const Address& from, const Address& to) {
  const UniqueFd netlink(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
            {static_cast<std::uint8_t>(from.family()), IPPROTO_TCP, 0, 0, ~0U}};
  inet_diag_sockid& id = request.body.id;
  id.idiag_sport = htons(from.port());
  id.idiag_dport = htons(to.port());
  std::memcpy(id.idiag_src, from.ip().data(), from.ip().size());
  std::memcpy(id.idiag_dst, to.ip().data(), to.ip().size());
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  if (!netlink || ::send(netlink.get(), &request, sizeof request, 0) < 0 ||
      ::recv(netlink.get(), &reply, sizeof reply, MSG_DONTWAIT) != sizeof reply ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  return LocalSocket{
      .state = reply.body.idiag_state, .owner = reply.body.idiag_uid, .inode = reply.body.idiag_inode};
}

std::optional<uid_t> peer_user(int socket, bool try_sock_diag) {
  const auto local = Address::local_end(socket);
  const auto peer = Address::remote_end(socket);
  if (!local || !peer || !peer->is_loopback()) return std::nullopt;
  auto entry = try_sock_diag ? ask_sock_diag(*peer, *local) : std::nullopt;
  if (!entry) entry = find_connected(*peer, *local);
  if (!entry || entry->state != TCP_ESTABLISHED || entry->inode == 0) return std::nullopt;
  return entry->owner;
}

}  // namespace

std::optional<uid_t> loopback_peer_user(int socket) { return peer_user(socket, true); }
std::optional<uid_t> detail::peer_user_from_proc(int socket) { return peer_user(socket, false); }

}  // namespace dscuda
