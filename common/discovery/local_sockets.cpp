#include "common/discovery/local_sockets.h"

#include <netinet/tcp.h>

#include <charconv>
#include <cstdio>
#include <cstring>
#include <memory>

namespace dscuda::discovery {
namespace {

struct Row {
  Endpoint bound;
  unsigned state = 0;
  unsigned unread = 0;
  uid_t owner = 0;
};

std::optional<Row> parse_row(const char* line) {
  Row row{Endpoint::ipv4(0, 0)};
  char digits[33] = "";
  if (std::sscanf(line, "%*u: %32[0-9A-F]:%x %*s %x %*x:%x %*s %*s %u", digits, &row.bound.port, &row.state,
                  &row.unread, &row.owner) != 5) {
    return std::nullopt;
  }
  // The address is printed as 32-bit words in host order.
  const std::size_t words = std::strlen(digits) / 8;
  for (std::size_t i = 0; i < words; ++i) {
    std::uint32_t word = 0;
    std::from_chars(digits + 8 * i, digits + 8 * (i + 1), word, 16);
    std::memcpy(&row.bound.ip[4 * (4 - words + i)], &word, sizeof word);
  }
  return row;
}

// Until `visit` returns false.
template <class Visit>
void read_rows(const char* path, Visit visit) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> table(std::fopen(path, "re"), std::fclose);
  for (char line[512]; table && std::fgets(line, sizeof line, table.get());) {
    if (const auto row = parse_row(line); row && !visit(*row)) return;
  }
}

}  // namespace

std::optional<uid_t> owner_of_listener(const Endpoint& endpoint) {
  std::optional<uid_t> owner;
  read_rows(endpoint.family() == AF_INET ? "/proc/net/tcp" : "/proc/net/tcp6", [&](const Row& row) {
    if (row.state == TCP_LISTEN && row.bound == endpoint) owner = row.owner;
    return !owner;
  });
  return owner;
}

std::vector<UdpSocket> ipv4_udp_sockets() {
  std::vector<UdpSocket> sockets;
  read_rows("/proc/net/udp", [&](const Row& row) {
    sockets.push_back({row.bound, row.owner, row.unread > 0});
    return true;
  });
  return sockets;
}

}  // namespace dscuda::discovery
