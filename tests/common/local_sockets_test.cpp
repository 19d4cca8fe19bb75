#include "common/transport/local_sockets.h"

#include <gtest/gtest.h>

#include "common/base/unique_fd.h"
#include "tests/support/subprocess.h"

namespace dscuda::test {
namespace {

// Several pages of the kernel's list.
class LocalSockets : public testing::Test {
 protected:
  void open_many(int type) {
    const Address any = Address::resolve("127.0.0.1", 0, kPatience)[0];
    for (int i = 0; i < 100; ++i) {
      const UniqueFd& socket = sockets.emplace_back(::socket(AF_INET, type, 0));
      ASSERT_EQ(bind(socket.get(), any.get(), any.size()), 0);
      addresses.push_back(Address::local_end(socket.get()).value());
    }
  }

  std::vector<UniqueFd> sockets;
  std::vector<Address> addresses;
};

TEST_F(LocalSockets, ALongListIsNotExact) {
  open_many(SOCK_DGRAM);
  EXPECT_FALSE(ipv4_udp_sockets().is_exact);
}

TEST_F(LocalSockets, ListenersAreFoundOnEveryPage) {
  open_many(SOCK_STREAM);
  for (std::size_t i = 1; i < sockets.size(); ++i) ASSERT_EQ(listen(sockets[i].get(), 1), 0);
  EXPECT_FALSE(owner_of_listener(addresses[0]));
  for (std::size_t i = 1; i < sockets.size(); ++i) EXPECT_EQ(owner_of_listener(addresses[i]), geteuid());
}

}  // namespace
}  // namespace dscuda::test
