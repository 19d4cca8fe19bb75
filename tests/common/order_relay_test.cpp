#include "common/control/order_relay.h"

#include "common/schema/orders.capnp.h"
#include "tests/support/expectations.h"

namespace dscuda::test {
namespace {

class Relay : public testing::Test {
 protected:
  std::pair<Lane, Lane> pair = make_lane_pair(false);
  Lane& client = pair.first;
  std::mutex mutex;
  std::vector<std::size_t> reported_sizes;
  OrderRelay relay{[this](Bytes frame) {
    const std::lock_guard lock(mutex);
    reported_sizes.push_back(frame.size());
  }};
};

TEST_F(Relay, KeepsAFewOrdersForALaneThatIsNotYetOpen) {
  for (std::size_t order = 0; order <= OrderRelay::kMaxWaitingOrders; ++order)
    relay.to_client(bytes_of(order));
  relay.open(std::move(pair.second));
  const auto next = [&] {
    std::size_t order = 0;
    client.receive(std::as_writable_bytes(std::span(&order, 1)));
    return order;
  };
  for (std::size_t order = 0; order < OrderRelay::kMaxWaitingOrders; ++order) EXPECT_EQ(next(), order);
  relay.to_client(bytes_of(std::size_t{1000}));
  EXPECT_EQ(next(), 1000U);
}

TEST_F(Relay, PassesReportsInOrderUntilOneIsTooLarge) {
  relay.open(std::move(pair.second));
  const std::vector<std::size_t> sizes{1, orders::MAX_MESSAGE_BYTES, 0};
  for (const std::size_t size : sizes) client.send(Bytes(std::vector<std::byte>(size)));
  client.send(Bytes(std::vector<std::byte>(orders::MAX_MESSAGE_BYTES + 1)));
  EXPECT_TRUE(fails([&] { client.next_size(); }, ErrorKind::disconnected, ""));
  const std::lock_guard lock(mutex);
  EXPECT_EQ(reported_sizes, sizes);
}

}  // namespace
}  // namespace dscuda::test
