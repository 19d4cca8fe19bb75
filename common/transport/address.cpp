#include "common/transport/address.h"

#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <memory>
#include <mutex>

#include "common/base/error.h"
#include "common/base/quiet_thread.h"

namespace dscuda {
namespace {

struct Lookup {
  int status = 0;
  std::vector<Address> addresses;
};

Lookup look_up(const std::string& host, std::uint16_t port, int flags) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  Lookup result{getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &list)};
  if (result.status != 0) return result;
  for (const addrinfo* entry = list; entry; entry = entry->ai_next) {
    result.addresses.emplace_back(entry->ai_addr, entry->ai_addrlen);
  }
  freeaddrinfo(list);
  return result;
}

// getaddrinfo has no timeout, so a thread calls it, and is abandoned if the name server is silent.
std::optional<Lookup> look_up_name(const std::string& host, std::uint16_t port,
                                   std::chrono::milliseconds timeout) {
  struct Shared {
    std::mutex mutex;
    std::condition_variable done;
    std::optional<Lookup> result;
  };
  const auto shared = std::make_shared<Shared>();
  std::thread thread = quiet_thread("dscuda-resolve", [=] {
    Lookup result = look_up(host, port, 0);
    const std::lock_guard lock(shared->mutex);
    shared->result = std::move(result);
    shared->done.notify_one();
  });
  std::unique_lock lock(shared->mutex);
  if (shared->done.wait_for(lock, timeout, [&] { return shared->result.has_value(); })) {
    thread.join();
  } else {
    thread.detach();
  }
  return shared->result;
}

std::optional<Address> end_of(int socket, int (*query)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  if (query(socket, reinterpret_cast<sockaddr*>(&storage), &size) != 0) return std::nullopt;
  return Address(reinterpret_cast<sockaddr*>(&storage), size);
}

const sockaddr_in& v4(const Address& address) { return *reinterpret_cast<const sockaddr_in*>(address.get()); }
const sockaddr_in6& v6(const Address& address) {
  return *reinterpret_cast<const sockaddr_in6*>(address.get());
}

}  // namespace

Address::Address(const sockaddr* address, socklen_t size) {
  sockaddr_in6 wide{};
  std::memcpy(&wide, address, std::min<std::size_t>(size, sizeof wide));
  if (wide.sin6_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&wide.sin6_addr)) {
    const sockaddr_in narrow{AF_INET, wide.sin6_port, {wide.sin6_addr.s6_addr32[3]}};
    std::memcpy(&storage_, &narrow, sizeof narrow);
  } else {
    std::memcpy(&storage_, &wide, sizeof wide);
  }
}

Address::Address(Bytes ip, std::uint16_t port, std::uint32_t scope) {
  sockaddr_in6 wide{.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_scope_id = scope};
  wide.sin6_addr.s6_addr32[2] = htonl(0xffff);
  const std::size_t size = std::min(ip.size(), sizeof wide.sin6_addr);
  std::memcpy(std::end(wide.sin6_addr.s6_addr) - size, ip.data(), size);
  *this = Address(reinterpret_cast<const sockaddr*>(&wide), sizeof wide);
}

std::optional<Address> Address::local_end(int socket) { return end_of(socket, getsockname); }
std::optional<Address> Address::remote_end(int socket) { return end_of(socket, getpeername); }

std::vector<Address> Address::resolve(const std::string& host, std::uint16_t port,
                                      std::chrono::milliseconds timeout) {
  std::optional<Lookup> lookup = look_up(host, port, AI_NUMERICHOST);
  if (lookup->status != 0) lookup = look_up_name(host, port, timeout);
  if (!lookup) throw Error(ErrorKind::disconnected, "unknown host: the name server does not answer");
  if (lookup->status != 0) {
    throw Error(ErrorKind::disconnected, std::string("unknown host: ") + gai_strerror(lookup->status));
  }
  return lookup->addresses;
}

socklen_t Address::size() const { return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6); }

Bytes Address::ip() const {
  return family() == AF_INET ? bytes_of(v4(*this).sin_addr) : bytes_of(v6(*this).sin6_addr);
}

std::uint16_t Address::port() const {
  return ntohs(family() == AF_INET ? v4(*this).sin_port : v6(*this).sin6_port);
}

bool Address::is_loopback() const {
  if (family() == AF_INET) return ip()[0] == std::byte{127};
  return family() == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&v6(*this).sin6_addr);
}

std::string Address::host() const {
  char text[NI_MAXHOST] = "?";
  getnameinfo(get(), size(), text, sizeof text, nullptr, 0, NI_NUMERICHOST);
  return family() == AF_INET6 ? "[" + std::string(text) + "]" : text;
}

}  // namespace dscuda
