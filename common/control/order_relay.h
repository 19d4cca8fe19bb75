// Carries the order lane's frames, unread, between a job's client and its daemon.
//
// It has threads of its own, so orders pass whatever the executor is doing. A client that says too much
// is slowed down, and one that does not listen loses the orders past a short queue.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "common/transport/lane.h"

namespace dscuda {

class OrderRelay {
 public:
  static constexpr std::size_t kMaxWaitingOrders = 64;

  // `to_daemon` may wait, and throws an Error when the daemon has gone.
  explicit OrderRelay(std::function<void(Bytes)> to_daemon) : to_daemon_(std::move(to_daemon)) {}
  ~OrderRelay();

  void open(Lane lane);  // Once.

  // Never waits. Orders that come before the lane are kept for it.
  void to_client(Bytes frame);

  // Waits a moment for the lane to end: the client's last words may have been overtaken by its goodbye.
  void drain();

 private:
  void send_orders();
  void pass_reports();

  const std::function<void(Bytes)> to_daemon_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Lane> lane_;
  std::deque<std::vector<std::byte>> orders_;
  bool draining_ = false;
  bool ended_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace dscuda
