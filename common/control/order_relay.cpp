#include "common/control/order_relay.h"

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/quiet_thread.h"
#include "common/schema/orders.capnp.h"
#include "common/transport/connection.h"

namespace dscuda {
namespace {

constexpr std::chrono::milliseconds kReportInterval{1};
constexpr int kReportBurst = 256;
constexpr std::chrono::milliseconds kDrainLimit{500};

}  // namespace

OrderRelay::~OrderRelay() {
  if (lane_) lane_->shut_down();
  for (std::thread& thread : threads_) thread.join();
}

void OrderRelay::open(Lane lane) {
  const std::lock_guard lock(mutex_);
  lane_ = std::move(lane);
  threads_.push_back(quiet_thread("dscuda-reports", [this] { pass_reports(); }));
  threads_.push_back(quiet_thread("dscuda-orders", [this] { send_orders(); }));
}

void OrderRelay::to_client(Bytes frame) {
  const std::lock_guard lock(mutex_);
  if (orders_.size() == kMaxWaitingOrders) {
    return fmt::print(stderr, "dscudasvr: dropped an order: the client has not taken the last {}\n",
                      kMaxWaitingOrders);
  }
  orders_.emplace_back(frame.begin(), frame.end());
  changed_.notify_all();
}

void OrderRelay::drain() {
  std::unique_lock lock(mutex_);
  draining_ = true;
  if (lane_) lane_->stop_resuming();
  changed_.notify_all();
  changed_.wait_for(lock, kDrainLimit, [&] { return !lane_ || ended_; });
}

void OrderRelay::send_orders() try {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return ended_ || !orders_.empty(); });
    if (ended_) return;
    const std::vector<std::byte> frame = std::move(orders_.front());
    orders_.pop_front();
    lock.unlock();
    lane_->send(Bytes(frame));
  }
} catch (const Error&) {
  // The other thread meets the same failure.
}

void OrderRelay::pass_reports() try {
  std::vector<std::byte> frame;
  for (Clock::time_point due;;) {
    const std::size_t size = lane_->next_size();
    if (size > orders::MAX_MESSAGE_BYTES) {
      throw Error(ErrorKind::failed, fmt::format("the client sent {} bytes, over the limit of {}", size,
                                                 orders::MAX_MESSAGE_BYTES));
    }
    frame.resize(size);
    lane_->receive(frame);
    to_daemon_(frame);

    due = std::max(due + kReportInterval, Clock::now() - kReportBurst * kReportInterval);
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, due, [&] { return draining_; });
  }
} catch (const Error& error) {
  if (error.kind() == ErrorKind::failed)
    fmt::print(stderr, "dscudasvr: closed the order lane: {}\n", error.what());
  lane_->shut_down();
  const std::lock_guard lock(mutex_);
  ended_ = true;
  changed_.notify_all();
}

}  // namespace dscuda
