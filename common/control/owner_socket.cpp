#include "common/control/owner_socket.h"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <poll.h>

#include <algorithm>
#include <cstddef>

#include "common/base/error.h"
#include "common/schema/control.capnp.h"
#include "common/transport/connection.h"
#include "common/transport/local_sockets.h"

namespace dscuda {
namespace {

std::vector<std::string> own_hosts() {
  std::vector<std::string> hosts;
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return hosts;
  for (const ifaddrs* entry = first; entry; entry = entry->ifa_next) {
    const int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if (family == AF_INET) hosts.push_back(Address(entry->ifa_addr, sizeof(sockaddr_in)).host());
    if (family == AF_INET6) hosts.push_back(Address(entry->ifa_addr, sizeof(sockaddr_in6)).host());
  }
  freeifaddrs(first);
  return hosts;
}

// What a daemon may be listening on if it is `server`. "localhost" stands for any address of this machine.
std::vector<std::string> listening_hosts(const ServerName& server) {
  const std::vector<std::string> own = own_hosts();
  std::vector<std::string> hosts;
  try {
    for (const Address& address : Address::resolve(server.host, server.port, std::chrono::seconds(1))) {
      if (address.is_loopback() || std::find(own.begin(), own.end(), address.host()) != own.end())
        hosts.push_back(address.host());
    }
  } catch (const Error&) {
    return {};
  }
  if (!hosts.empty()) hosts.insert(hosts.end(), {"[::]", "0.0.0.0"});
  if (server.host == "localhost") hosts.insert(hosts.end(), own.begin(), own.end());
  return hosts;
}

bool holds_port(uid_t user, std::string host, std::uint16_t port) {
  if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
  return owner_of_listener(Address::resolve(host, port, std::chrono::seconds(1)).at(0)) == user;
}

}  // namespace

OwnerSocketName::OwnerSocketName(const std::string& listening_host, std::uint16_t port)
    : size_(offsetof(sockaddr_un, sun_path) + 1 +
            fmt::format("dscudad/{}@{}", listening_host, port)
                .copy(address_.sun_path + 1, sizeof address_.sun_path - 1)) {}

std::optional<OwnerSocketName> OwnerSocketName::find(const ServerName& server) {
  for (const std::string& host : listening_hosts(server)) {
    const OwnerSocketName name(host, server.port);
    const UniqueFd socket = name.connect();
    const auto user = socket ? unix_peer_user(socket.get()) : std::nullopt;
    if (user && (*user == geteuid() || (geteuid() == 0 && holds_port(*user, host, server.port)))) return name;
  }
  return std::nullopt;
}

UniqueFd OwnerSocketName::connect() const {
  UniqueFd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (socket && ::connect(socket.get(), get(), size()) != 0) socket.reset();
  return socket;
}

std::vector<std::byte> OwnerSocketName::exchange(Bytes request, std::chrono::milliseconds timeout) const {
  const Clock::time_point deadline = Clock::now() + timeout;
  const UniqueFd socket = connect();
  if (socket && ::send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL) ==
                    static_cast<ssize_t>(request.size())) {
    ::shutdown(socket.get(), SHUT_WR);
    std::vector<std::byte> reply;
    while (reply.size() <= control::MAX_REPLY_BYTES && await_socket(socket.get(), POLLIN, deadline)) {
      std::byte chunk[16 * kKiB];
      const ssize_t count = ::recv(socket.get(), chunk, sizeof chunk, 0);
      if (count == 0 && !reply.empty()) return reply;
      if (count <= 0) break;
      reply.insert(reply.end(), chunk, chunk + count);
    }
  }
  throw Error(ErrorKind::disconnected, "no answer on the owner's socket");
}

std::optional<uid_t> unix_peer_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer.uid;
}

}  // namespace dscuda
