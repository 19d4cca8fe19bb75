#include "common/discovery/datagram.h"

#include <netinet/in.h>

#include <cstring>

namespace dscuda::discovery {
namespace {

constexpr std::size_t kMaxDatagramBytes = 1500;

struct alignas(cmsghdr) Ancillary {
  char bytes[CMSG_SPACE(sizeof(in6_pktinfo))];
};

template <class Info>
Info content_of(const cmsghdr* header) {
  Info info;
  std::memcpy(&info, CMSG_DATA(header), sizeof info);
  return info;
}

template <class Info>
void attach(msghdr& message, Ancillary& space, int level, int type, const Info& info) {
  const cmsghdr header{CMSG_LEN(sizeof info), level, type};
  std::memcpy(space.bytes, &header, sizeof header);
  std::memcpy(space.bytes + CMSG_LEN(0), &info, sizeof info);
  message.msg_control = &space;
  message.msg_controllen = CMSG_SPACE(sizeof info);
}

void set_option(const UniqueFd& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

}  // namespace

Endpoint Endpoint::of(const Address& address) {
  Endpoint endpoint = ipv4(0, address.port());
  const Bytes ip = address.ip();
  std::memcpy(&endpoint.ip[endpoint.ip.size() - ip.size()], ip.data(), ip.size());
  if (address.family() == AF_INET6) {
    endpoint.scope = reinterpret_cast<const sockaddr_in6*>(address.get())->sin6_scope_id;
  }
  return endpoint;
}

Endpoint Endpoint::ipv4(std::uint32_t host_order, std::uint16_t port) {
  Endpoint endpoint{.port = port};
  const std::uint32_t words[] = {0, 0, htonl(0xffff), htonl(host_order)};
  std::memcpy(endpoint.ip.data(), words, sizeof words);
  return endpoint;
}

Address Endpoint::address() const { return Address(bytes_of(ip), port, scope); }

std::string Endpoint::host() const {
  const std::string text = address().host();
  return text.starts_with('[') ? text.substr(1, text.size() - 2) : text;
}

UniqueFd open_udp(int family) {
  UniqueFd socket(::socket(family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) return socket;
  set_option(socket, SOL_SOCKET, SO_RCVBUF, kMiB);
  if (family == AF_INET) {
    set_option(socket, SOL_SOCKET, SO_BROADCAST, 1);
    set_option(socket, IPPROTO_IP, IP_PKTINFO, 1);
  } else {
    set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    set_option(socket, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
  }
  return socket;
}

bool send_datagram(int socket, Bytes bytes, const Endpoint& to, const std::optional<Endpoint>& from) {
  const Address address = to.address();
  iovec data{const_cast<std::byte*>(bytes.data()), bytes.size()};
  msghdr message{const_cast<sockaddr*>(address.get()), address.size(), &data, 1};
  Ancillary space{};
  if (from && address.family() == AF_INET) {
    in_pktinfo info{};
    std::memcpy(&info.ipi_spec_dst, &from->ip[12], sizeof info.ipi_spec_dst);
    attach(message, space, IPPROTO_IP, IP_PKTINFO, info);
  } else if (from) {
    in6_pktinfo info{};
    std::memcpy(&info.ipi6_addr, from->ip.data(), sizeof info.ipi6_addr);
    attach(message, space, IPPROTO_IPV6, IPV6_PKTINFO, info);
  }
  return ::sendmsg(socket, &message, MSG_NOSIGNAL) >= 0;
}

std::optional<Datagram> receive_datagram(int socket) {
  std::byte buffer[kMaxDatagramBytes];
  iovec data{buffer, sizeof buffer};
  sockaddr_in6 sender{};
  Ancillary space{};
  msghdr message{&sender, sizeof sender, &data, 1, &space, sizeof space};
  const ssize_t size = ::recvmsg(socket, &message, 0);
  if (size < 0) return std::nullopt;

  Datagram datagram{.from = Endpoint::of({reinterpret_cast<sockaddr*>(&sender), message.msg_namelen})};
  if ((message.msg_flags & MSG_TRUNC) == 0) datagram.bytes.assign(buffer, buffer + size);
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header && header->cmsg_level == IPPROTO_IP && header->cmsg_type == IP_PKTINFO) {
    const auto info = content_of<in_pktinfo>(header);
    datagram.to = Endpoint::ipv4(ntohl(info.ipi_addr.s_addr), 0);
    datagram.local = Endpoint::ipv4(ntohl(info.ipi_spec_dst.s_addr), 0);
  } else if (header && header->cmsg_level == IPPROTO_IPV6 && header->cmsg_type == IPV6_PKTINFO) {
    const auto info = content_of<in6_pktinfo>(header);
    std::memcpy(datagram.to.ip.data(), &info.ipi6_addr, sizeof info.ipi6_addr);
    datagram.local = datagram.to;
  }
  return datagram;
}

}  // namespace dscuda::discovery
