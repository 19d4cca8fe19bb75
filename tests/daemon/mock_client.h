// One server of a job, whose client the test plays: it reads the order lane, and reports what it likes.
#pragma once

#include "common/control/message.h"
#include "tests/daemon/fixture.h"

namespace dscuda::test {

using Phase = MoveStatus::Phase;

struct ReceivedOrder {
  std::uint64_t id = 0;
  orders::Order::Which kind = orders::Order::MOVE;
  std::string text;  // The target, or the reason for the end.
  std::vector<std::string> hints;
};

class MockClient {
 public:
  static constexpr std::uint64_t kCopiedBytes = 3 * kMiB;

  explicit MockClient(const TestDaemon& daemon, const std::string& id = "job", unsigned gpu = 0,
                      const std::optional<Credentials>& key = std::nullopt)
      : daemon_({"127.0.0.1", daemon.port(), gpu}, key),
        ticket_(daemon_.admit({id, "program"})),
        commands(daemon_.open_lane(ticket_, 0)),
        order_lane(daemon_.open_lane(ticket_, kOrderLane)) {}

  ReceivedOrder next_order() {
    if (!order_lane.readable(kPatience)) throw std::runtime_error("no order came");
    std::vector<std::byte> frame(order_lane.next_size());
    order_lane.receive(frame);
    ReceivedMessage message(frame);
    const auto in = message.root<orders::Order>();
    ReceivedOrder order{in.getId(), in.which()};
    if (in.isEnd()) order.text = in.getEnd();
    if (!in.isMove()) return order;
    order.text = in.getMove().getTarget();
    for (const auto hint : in.getMove().getHints()) order.hints.push_back(hint);
    return order;
  }

  // `text` is the reason for a failure, and otherwise the target.
  void report(std::uint64_t id, Phase phase, const std::string& text) {
    capnp::MallocMessageBuilder message;
    auto out = message.initRoot<orders::MoveReport>();
    out.setId(id);
    out.setPhase(phase);
    phase == Phase::FAILED ? out.setReason(text) : out.setTarget(text);
    out.setCopiedBytes(kCopiedBytes);
    out.setPauseMicroseconds(1500);
    order_lane.send(serialize(message));
  }

  void leave_for(const std::string& target) {
    report(next_order().id, Phase::MOVED, target);
    commands.shut_down();
    order_lane.shut_down();
  }

  void refuse(int times, const std::string& reason) {
    while (times-- > 0) report(next_order().id, Phase::FAILED, reason);
  }

 private:
  DaemonClient daemon_;
  LaneTicket ticket_;

 public:
  Lane commands;
  Lane order_lane;
};

}  // namespace dscuda::test
