#include "common/transport/peer_user.h"

#include <gtest/gtest.h>

#include "common/transport/connection.h"
#include "tests/support/subprocess.h"

namespace dscuda::test {
namespace {

TEST(PeerUser, IsKnownOnlyWhileThePeerHoldsItsSocket) {
  for (const char* host : {"127.0.0.1", "::1"}) {
    const Address any = Address::resolve(host, 0, kPatience)[0];
    const UniqueFd listener(socket(any.family(), SOCK_STREAM, 0));
    if (bind(listener.get(), any.get(), any.size()) != 0 && any.family() == AF_INET6) continue;
    ASSERT_EQ(listen(listener.get(), 1), 0);
    Connection client(Address::local_end(listener.get()).value(), Clock::now() + kPatience);
    const UniqueFd server(accept(listener.get(), nullptr, nullptr));
    for (const int end : {client.fd(), server.get()}) {
      EXPECT_EQ(loopback_peer_user(end), geteuid()) << host;
      EXPECT_EQ(detail::peer_user_from_proc(end), geteuid()) << host;
    }
    client.release();
    EXPECT_FALSE(loopback_peer_user(server.get())) << host;
    EXPECT_FALSE(detail::peer_user_from_proc(server.get())) << host;
  }
}

}  // namespace
}  // namespace dscuda::test
