#include "common/transport/local_sockets.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>

#include "common/transport/connection.h"
#include "common/transport/proc_net.h"
#include "common/transport/sock_diag.h"
#include "tests/support/socket_turnover.h"
#include "tests/support/subprocess.h"

namespace dscuda::test {
namespace {

Address address_of(const char* host, std::uint16_t port = 0) {
  return Address::resolve(host, port, kPatience)[0];
}

class LocalSockets : public testing::Test {
 protected:
  // Nothing if the machine lacks that address. A given port is shared.
  std::optional<Address> open(int type, const Address& address) {
    const int fd = sockets.emplace_back(::socket(address.family(), type, 0)).get();
    const int shares = address.port() != 0;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &shares, sizeof shares);
    return bind(fd, address.get(), address.size()) == 0 ? Address::local_end(fd) : std::nullopt;
  }

  std::optional<Address> open_listener(const char* host) {
    const auto address = open(SOCK_STREAM, address_of(host));
    return address && listen(sockets.back().get(), 1) == 0 ? address : std::nullopt;
  }

  Address open_udp_sockets(int count) {
    const Address address = open(SOCK_DGRAM, address_of("127.0.0.1")).value();
    const int on = 1;
    setsockopt(sockets.back().get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    for (int i = 1; i < count; ++i) EXPECT_TRUE(open(SOCK_DGRAM, address));
    return address;
  }

  // Other processes may hold the same port on other addresses.
  static std::size_t count_at(const Address& address, const SocketList& list) {
    return std::ranges::count(list.sockets, address.host(),
                              [](const auto& each) { return each.bound.host(); });
  }

  std::vector<UniqueFd> sockets;
};

TEST_F(LocalSockets, ALongListIsNotExact) {
  const Address address = open_udp_sockets(100);
  for (const SocketList& list :
       {ipv4_udp_sockets(address.port()), proc_net::ipv4_udp_sockets(address.port())}) {
    EXPECT_FALSE(list.is_exact);
    EXPECT_GT(count_at(address, list), 50);
    EXPECT_LE(count_at(address, list), 100);
    for (const LocalSocket& socket : list.sockets) EXPECT_EQ(socket.bound.port(), address.port());
  }
}

TEST_F(LocalSockets, AListThatCannotBeReadIsNotExact) {
  const Address address = open_udp_sockets(1);
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit no_files{0, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &no_files), 0);
  const SocketList list = ipv4_udp_sockets(address.port());
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
  EXPECT_FALSE(list.is_exact);
}

TEST_F(LocalSockets, AnUnreadDatagramShows) {
  const Address address = open_udp_sockets(1);
  const auto has_unread = [&] {
    return std::ranges::any_of(ipv4_udp_sockets(address.port()).sockets, &LocalSocket::has_unread);
  };
  if (!sock_diag::ipv4_udp_sockets(address.port())) GTEST_SKIP() << "this kernel has no sock_diag";
  EXPECT_FALSE(has_unread());
  ASSERT_EQ(sendto(sockets[0].get(), "x", 1, 0, address.get(), address.size()), 1);
  EXPECT_TRUE(eventually(has_unread));
}

TEST_F(LocalSockets, NoneIsHiddenWhileOthersComeAndGo) {
  const Address udp = open_udp_sockets(3);
  const Address listener = open_listener("127.0.0.1").value();
  if (!sock_diag::ipv4_udp_sockets(udp.port())) GTEST_SKIP() << "this kernel has no sock_diag";
  const SocketTurnover others;
  for (int i = 0; i < 2000; ++i) {
    const SocketList list = ipv4_udp_sockets(udp.port());
    ASSERT_TRUE(list.is_exact);
    ASSERT_EQ(count_at(udp, list), 3);
    ASSERT_TRUE(sock_diag::find_tcp(listener, Address()));
  }
}

TEST_F(LocalSockets, AListenerIsKnownOnlyByItsOwnAddress) {
  for (const char* host : {"127.0.0.1", "::1"}) {
    const auto address = open_listener(host);
    if (!address && host[0] == ':') continue;
    EXPECT_EQ(owner_of_listener(address.value()), geteuid()) << host;
    EXPECT_FALSE(owner_of_listener(address_of("127.0.0.77", address.value().port()))) << host;
  }
  EXPECT_FALSE(owner_of_listener(open(SOCK_STREAM, address_of("127.0.0.1")).value()));
}

TEST_F(LocalSockets, ProcNetIsReadToItsLastPage) {
  std::vector<Address> addresses(100);
  for (Address& address : addresses) address = open_listener("127.0.0.1").value();
  for (const Address& address : addresses) {
    EXPECT_TRUE(eventually([&] { return proc_net::find_tcp(address, Address()).has_value(); }));
  }
}

TEST_F(LocalSockets, APeersUserIsKnownOnlyWhileItHoldsItsSocket) {
  for (const char* host : {"127.0.0.1", "::1"}) {
    const auto listener = open_listener(host);
    if (!listener && host[0] == ':') continue;
    Connection client(listener.value(), Clock::now() + kPatience);
    const UniqueFd server(accept(sockets.back().get(), nullptr, nullptr));
    const auto client_in_proc = [&, near_end = Address::local_end(client.fd()).value()] {
      return proc_net::find_tcp(near_end, listener.value());
    };
    for (const int end : {client.fd(), server.get()}) EXPECT_EQ(loopback_peer_user(end), geteuid()) << host;
    EXPECT_TRUE(eventually([&] {
      const auto socket = client_in_proc();
      return socket && socket->owner == geteuid() && socket->inode != 0;
    }));
    client.release();
    EXPECT_FALSE(loopback_peer_user(server.get())) << host;
    EXPECT_FALSE(client_in_proc()) << host;
  }
}

}  // namespace
}  // namespace dscuda::test
