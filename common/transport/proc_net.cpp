#include "common/transport/proc_net.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <cstring>

#include "common/base/unique_fd.h"

namespace dscuda::proc_net {
namespace {

constexpr std::size_t kPageBytes = 4096;
constexpr std::size_t kMostRowBytes = 256;
constexpr unsigned kLooks = 3;  // At an inexact list, before a socket counts as absent.

// The address is printed as 32-bit words in host order.
Address parse_address(const char* digits, std::uint16_t port) {
  std::array<std::uint32_t, 4> ip{};
  const std::size_t words = std::strlen(digits) / 8;
  for (std::size_t i = 0; i < words; ++i) std::from_chars(digits + 8 * i, digits + 8 * (i + 1), ip[i], 16);
  return {bytes_of(ip).first(words * sizeof ip[0]), port};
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

// Until `visit` returns false. Returns whether the list was exact: readable, and within one page.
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
  return total > 0 && total + kMostRowBytes < kPageBytes;
}

}  // namespace

SocketList ipv4_udp_sockets(std::uint16_t port) {
  SocketList list{.is_exact = false};
  for (unsigned look = 0; look < kLooks && !list.is_exact; ++look) {
    list.is_exact = read_list("/proc/net/udp", [&](const LocalSocket& socket) {
      if (socket.bound.port() == port &&
          std::ranges::find(list.sockets, socket.inode, &LocalSocket::inode) == list.sockets.end()) {
        list.sockets.push_back(socket);
      }
      return true;
    });
  }
  return list;
}

std::optional<LocalSocket> find_tcp(const Address& bound, const Address& peer) {
  std::optional<LocalSocket> found;
  const auto visit = [&](const LocalSocket& socket) {
    if (socket.joins(bound, peer)) found = socket;
    return !found;
  };
  bool is_exact = false;
  for (unsigned look = 0; look < kLooks && !is_exact; ++look) {
    is_exact = true;
    for (const char* path : {"/proc/net/tcp", "/proc/net/tcp6"}) {
      is_exact &= read_list(path, visit);
      if (found) return found;
    }
  }
  return std::nullopt;
}

}  // namespace dscuda::proc_net
