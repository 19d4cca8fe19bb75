#include "common/transport/peer_user.h"

#include <fmt/core.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "common/base/unique_fd.h"
#include "common/transport/address.h"

namespace dscuda {
namespace {

struct SocketEntry {
  unsigned state = 0;
  uid_t user = 0;
  unsigned long inode = 0;
};

std::optional<SocketEntry> ask_sock_diag(const Address& from, const Address& to) {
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
  return SocketEntry{reply.body.idiag_state, reply.body.idiag_uid, reply.body.idiag_inode};
}

// As /proc/net/tcp prints it: 32-bit words in host order.
std::string proc_text(const Address& address, bool as_ipv6) {
  std::string text = as_ipv6 && address.family() == AF_INET ? fmt::format("{:024X}", htonl(0xffff)) : "";
  for (std::size_t offset = 0; offset < address.ip().size(); offset += 4) {
    std::uint32_t word = 0;
    std::memcpy(&word, &address.ip()[offset], sizeof word);
    text += fmt::format("{:08X}", word);
  }
  return fmt::format("{}:{:04X}", text, address.port());
}

std::optional<SocketEntry> search_proc(const Address& from, const Address& to) {
  for (const bool ipv6 : {false, true}) {
    const std::string ends = fmt::format(": {} {} ", proc_text(from, ipv6), proc_text(to, ipv6));
    std::ifstream table(ipv6 ? "/proc/net/tcp6" : "/proc/net/tcp");
    for (std::string line; std::getline(table, line);) {
      const std::size_t found = line.find(ends);
      if (found == std::string::npos) continue;
      std::istringstream fields(line.substr(found + ends.size()));
      SocketEntry entry;
      std::string skip;
      fields >> std::hex >> entry.state >> std::dec >> skip >> skip >> skip >> entry.user >> skip >>
          entry.inode;
      if (fields && entry.state == TCP_ESTABLISHED) return entry;
    }
  }
  return std::nullopt;
}

std::optional<uid_t> peer_user(int socket, bool try_sock_diag) {
  const auto local = Address::local_end(socket);
  const auto peer = Address::remote_end(socket);
  if (!local || !peer || !peer->is_loopback()) return std::nullopt;
  auto entry = try_sock_diag ? ask_sock_diag(*peer, *local) : std::nullopt;
  if (!entry) entry = search_proc(*peer, *local);
  if (!entry || entry->state != TCP_ESTABLISHED || entry->inode == 0) return std::nullopt;
  return entry->user;
}

}  // namespace

std::optional<uid_t> loopback_peer_user(int socket) { return peer_user(socket, true); }
std::optional<uid_t> detail::peer_user_from_proc(int socket) { return peer_user(socket, false); }

}  // namespace dscuda
