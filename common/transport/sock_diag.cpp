#include "common/transport/sock_diag.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>

#include "common/base/unique_fd.h"

namespace dscuda::sock_diag {
namespace {

constexpr std::size_t kMostDatagramBytes = 8192;
constexpr std::size_t kSurelyOnOnePage = 16;  // Sockets. About 30 fit.

Address address_of(int family, const __be32 (&ip)[4], __be16 port) {
  return {bytes_of(ip).first(family == AF_INET6 ? sizeof ip : sizeof ip[0]), ntohs(port)};
}

LocalSocket socket_of(const inet_diag_msg& row) {
  return {.bound = address_of(row.idiag_family, row.id.idiag_src, row.id.idiag_sport),
          .peer = address_of(row.idiag_family, row.id.idiag_dst, row.id.idiag_dport),
          .state = row.idiag_state,
          .has_unread = row.idiag_rqueue > 0,
          .owner = row.idiag_uid,
          .inode = row.idiag_inode};
}

// The kernel queues each datagram of its answer within our previous call, so there is nothing to wait for.
std::optional<std::vector<LocalSocket>> ask(const inet_diag_req_v2& question, std::uint16_t flags) {
  const UniqueFd netlink(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  const struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{{sizeof request, SOCK_DIAG_BY_FAMILY, flags}, question};
  if (!netlink || ::send(netlink.get(), &request, sizeof request, 0) < 0) return std::nullopt;

  std::vector<LocalSocket> sockets;
  alignas(nlmsghdr) std::array<char, kMostDatagramBytes> datagram{};
  for (ssize_t left = 0;
       (left = ::recv(netlink.get(), datagram.data(), datagram.size(), MSG_DONTWAIT)) > 0;) {
    for (auto* message = reinterpret_cast<nlmsghdr*>(datagram.data()); NLMSG_OK(message, left);
         message = NLMSG_NEXT(message, left)) {
      if (message->nlmsg_type == NLMSG_DONE) {
        const int error = *static_cast<const int*>(NLMSG_DATA(message));
        return error == 0 ? std::optional(sockets) : std::nullopt;
      }
      if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY) return std::nullopt;
      sockets.push_back(socket_of(*static_cast<const inet_diag_msg*>(NLMSG_DATA(message))));
      if ((message->nlmsg_flags & NLM_F_MULTI) == 0) return sockets;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<SocketList> ipv4_udp_sockets(std::uint16_t port) {
  inet_diag_req_v2 question{AF_INET, IPPROTO_UDP, 0, 0, ~0U};
  question.id.idiag_sport = htons(port);
  auto sockets = ask(question, NLM_F_REQUEST | NLM_F_DUMP);
  if (!sockets) return std::nullopt;
  const bool is_exact = sockets->size() <= kSurelyOnOnePage;
  return SocketList{*std::move(sockets), is_exact};
}

std::optional<LocalSocket> find_tcp(const Address& bound, const Address& peer) {
  inet_diag_req_v2 question{static_cast<std::uint8_t>(bound.family()), IPPROTO_TCP, 0, 0, ~0U};
  inet_diag_sockid& id = question.id;
  id.idiag_sport = htons(bound.port());
  id.idiag_dport = htons(peer.port());
  std::ranges::copy(bound.ip(), reinterpret_cast<std::byte*>(id.idiag_src));
  std::ranges::copy(peer.ip(), reinterpret_cast<std::byte*>(id.idiag_dst));
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  // The kernel names whichever socket such a packet would reach, such as a listener on every address.
  const auto sockets = ask(question, NLM_F_REQUEST);
  if (!sockets || sockets->empty() || !sockets->front().joins(bound, peer)) return std::nullopt;
  return sockets->front();
}

}  // namespace dscuda::sock_diag
