#include "common/transport/local_sockets.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <cstring>

#include "common/base/unique_fd.h"

namespace dscuda {
namespace {

constexpr std::size_t kPageBytes = 4096;
constexpr std::size_t kMostRowBytes = 256;
constexpr unsigned kLooks = 3;  // At an inexact list, before a socket counts as absent.

// The address is printed as 32-bit words in host order. IPv4 is mapped into IPv6.
Address parse_address(const char* digits, unsigned port) {
  sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  address.sin6_addr.s6_addr32[2] = htonl(0xffff);
  const std::size_t words = std::strlen(digits) / 8;
  for (std::size_t i = 0; i < words; ++i) {
    std::from_chars(digits + 8 * i, digits + 8 * (i + 1), address.sin6_addr.s6_addr32[4 - words + i], 16);
  }
  return {reinterpret_cast<const sockaddr*>(&address), sizeof address};
}

std::optional<LocalSocket> parse_row(const std::string& row) {
  LocalSocket socket;
  char bound[33] = "";
  char peer[33] = "";
  unsigned bound_port = 0;
  unsigned peer_port = 0;
  unsigned unread = 0;
  if (std::sscanf(row.c_str(), "%*u: %32[0-9A-F]:%x %32[0-9A-F]:%x %x %*x:%x %*s %*s %u %*s %lu", bound,
                  &bound_port, peer, &peer_port, &socket.state, &unread, &socket.owner, &socket.inode) != 8) {
    return std::nullopt;
  }
  socket.bound = parse_address(bound, bound_port);
  socket.peer = parse_address(peer, peer_port);
  socket.has_unread = unread > 0;
  return socket;
}

// Until `visit` returns false. Returns whether the list left room in its first page, and so was exact.
template <class Visit>
bool read_list(const char* path, Visit visit) {
  const UniqueFd list(::open(path, O_RDONLY | O_CLOEXEC));
  std::array<char, kPageBytes> page{};
  std::string row;
  std::size_t total = 0;
  for (ssize_t size = 0; list && (size = ::read(list.get(), page.data(), page.size())) > 0; total += size) {
    for (const char each : std::string_view(page.data(), size)) {
      if (each != '\n') {
        row += each;
        continue;
      }
      if (const auto socket = parse_row(row); socket && !visit(*socket)) return false;
      row.clear();
    }
  }
  return total + kMostRowBytes < kPageBytes;
}

template <class Condition>
std::optional<LocalSocket> find_tcp(std::initializer_list<int> families, Condition is_wanted) {
  std::optional<LocalSocket> found;
  const auto visit = [&](const LocalSocket& socket) {
    if (is_wanted(socket)) found = socket;
    return !found;
  };
  bool is_exact = false;
  for (unsigned look = 0; look < kLooks && !is_exact; ++look) {
    is_exact = true;
    for (const int family : families) {
      is_exact &= read_list(family == AF_INET ? "/proc/net/tcp" : "/proc/net/tcp6", visit);
      if (found) return found;
    }
  }
  return std::nullopt;
}

bool is_same(const Address& a, const Address& b) {
  return a.port() == b.port() && std::ranges::equal(a.ip(), b.ip());
}

}  // namespace

SocketList ipv4_udp_sockets() {
  SocketList list;
  list.is_exact = read_list("/proc/net/udp", [&](const LocalSocket& socket) {
    list.sockets.push_back(socket);
    return true;
  });
  return list;
}

std::optional<uid_t> owner_of_listener(const Address& address) {
  const auto listener = find_tcp({address.family()}, [&](const LocalSocket& socket) {
    return socket.state == TCP_LISTEN && is_same(socket.bound, address);
  });
  return listener ? std::optional(listener->owner) : std::nullopt;
}

std::optional<LocalSocket> find_connected(const Address& bound, const Address& peer) {
  return find_tcp({AF_INET, AF_INET6}, [&](const LocalSocket& socket) {
    return socket.state == TCP_ESTABLISHED && is_same(socket.bound, bound) && is_same(socket.peer, peer);
  });
}

}  // namespace dscuda
