#include "client/recovery/order_line.h"

#include "common/base/error.h"
#include "common/base/quiet_thread.h"

namespace dscuda::client {

OrderLine::OrderLine(HomePtr home, Obey obey)
    : home_(std::move(home)), obey_(std::move(obey)), thread_(quiet_thread("dscuda-orders", [this] {
        try {
          listen();
        } catch (const std::exception&) {
          // The server has gone, which its commands and its pulse will show.
        } catch (const kj::Exception&) {
          home_->remote.fail("it sent a malformed order");
        }
      })) {}

OrderLine::~OrderLine() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    if (lane_) lane_->shut_down();
  }
  thread_.join();
}

void OrderLine::listen() {
  Lane opened = home_->remote.ticket().open_lane(kOrderLane);
  {
    const std::lock_guard lock(mutex_);
    if (closed_) return;
    lane_ = std::move(opened);
  }
  for (protocol::Frame frame; lane_->next_size() <= orders::MAX_MESSAGE_BYTES;) {
    lane_->receive(frame.resize(lane_->next_size()));
    Bytes rest = frame.bytes();
    obey_(home_, protocol::IncomingMessage(rest).root<orders::Order>());
  }
}

void OrderLine::report(std::uint64_t order, const MoveStatus& status) {
  protocol::Outgoing<orders::MoveReport> message;
  message->setId(order);
  message->setPhase(status.phase);
  message->setTarget(status.target);
  message->setCopiedBytes(status.copied_bytes);
  message->setRemainingBytes(status.remaining_bytes);
  message->setPauseMicroseconds(status.pause.count());
  message->setReason(status.reason.substr(0, orders::MAX_MESSAGE_BYTES / 4));
  protocol::Frame frame;
  frame.append(message.builder());
  try {
    const std::lock_guard lock(sending_);
    lane_.value().send(frame.bytes());  // An order came, so it is open.
  } catch (const Error&) {
    // The daemon sees the server end, and tells whoever gave the order.
  }
}

}  // namespace dscuda::client
