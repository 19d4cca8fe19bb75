// An IP address with a port. IPv4 addresses that arrive mapped into IPv6 are kept as IPv4.
#pragma once

#include <sys/socket.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/base/bytes.h"

namespace dscuda {

class Address {
 public:
  Address() = default;
  Address(const sockaddr* address, socklen_t size);
  Address(Bytes ip, std::uint16_t port, std::uint32_t scope = 0);  // 4 or 16 bytes, in network order.

  static std::optional<Address> local_end(int socket);
  static std::optional<Address> remote_end(int socket);

  // Throws an Error whose message is only the cause.
  static std::vector<Address> resolve(const std::string& host, std::uint16_t port,
                                      std::chrono::milliseconds timeout);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const;
  int family() const { return storage_.ss_family; }
  Bytes ip() const;  // In network order.
  std::uint16_t port() const;
  bool is_loopback() const;
  std::string host() const;  // Numeric; IPv6 in brackets.

 private:
  sockaddr_storage storage_{};
};

}  // namespace dscuda
