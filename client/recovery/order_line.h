// The client's end of one server's order lane (common/schema/orders.capnp). It is opened and read on a
// thread of its own, so the program neither waits for it nor has to be making calls.
#pragma once

#include "client/recovery/migration.h"

namespace dscuda::client {

class OrderLine {
 public:
  // Runs on that thread, so it must not wait for the job.
  using Obey = std::function<void(const HomePtr&, orders::Order::Reader)>;

  OrderLine(HomePtr home, Obey obey);
  ~OrderLine();

  const HomePtr& home() const { return home_; }

  // Does nothing if the lane is lost.
  void report(std::uint64_t order, const MoveStatus& status);

 private:
  void listen();
  const HomePtr home_;
  const Obey obey_;
  std::mutex mutex_;
  std::mutex sending_;
  std::optional<Lane> lane_;
  bool closed_ = false;
  std::thread thread_;
};

}  // namespace dscuda::client
