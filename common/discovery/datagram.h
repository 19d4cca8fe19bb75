// UDP sockets that never block, and that know which of the machine's addresses a packet was for.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "common/base/unique_fd.h"
#include "common/transport/address.h"

namespace dscuda::discovery {

using Ip = std::array<std::uint8_t, 16>;  // IPv4 is mapped into IPv6.

// An Address that can be compared, and sent as it is.
struct Endpoint {
  Ip ip{};
  std::uint32_t scope = 0;
  std::uint32_t port = 0;

  static Endpoint of(const Address& address);
  static Endpoint ipv4(std::uint32_t host_order, std::uint16_t port);

  // Reaches every socket of this machine that has the port, and no other machine.
  static Endpoint loopback_broadcast(std::uint16_t port) { return ipv4(0x7fffffff, port); }

  Address address() const;
  int family() const { return address().family(); }
  bool is_loopback() const { return address().is_loopback(); }
  bool is_wildcard() const { return ip == Ip{} || ip == ipv4(0, 0).ip; }
  std::string host() const;  // As ServerName has it.

  bool operator==(const Endpoint&) const = default;
  bool operator<(const Endpoint& other) const {
    return std::tie(ip, scope, port) < std::tie(other.ip, other.scope, other.port);
  }
};

struct Datagram {
  std::vector<std::byte> bytes;  // Empty if it was larger than any of ours.
  Endpoint from;
  Endpoint to;     // Perhaps a broadcast address. This and `local` have no port.
  Endpoint local;  // The address to answer from.
};

// These two leave the cause of a failure in errno.
UniqueFd open_udp(int family);
bool send_datagram(int socket, Bytes bytes, const Endpoint& to, const std::optional<Endpoint>& from = {});

std::optional<Datagram> receive_datagram(int socket);

}  // namespace dscuda::discovery
