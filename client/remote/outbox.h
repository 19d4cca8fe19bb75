// Commands on their way to a server. A system call costs more than a launch, so commands collect
// into a batch, which leaves when someone waits, when it is full, or within about 50 microseconds.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "client/core/device.h"
#include "client/core/report.h"
#include "common/protocol/stripes.h"

namespace dscuda::client {

class Outbox {
 public:
  struct Hooks {
    std::function<void(std::uint64_t sequence, std::shared_ptr<Completion>)> expect;
    std::function<void()> sending_unattended;  // Replies may come that no caller is there to read.
    std::function<void(const std::string& why)> fail;
  };

  Outbox(Lane& lane, protocol::Stripes& stripes, Report& report, Hooks hooks);
  ~Outbox();

  // With `caller_waits`, the batch leaves now.
  void add(Command& command, Bytes data, std::shared_ptr<Completion> completion, bool caller_waits);
  void flush_for_waiter();

 private:
  // Lets go of the lock before the system call, so that the program need not wait for the timer's.
  void send(std::unique_lock<std::mutex>& lock, Bytes following, bool attended);
  void send_on_a_timer();

  Lane& lane_;
  protocol::Stripes& stripes_;
  Report& report_;
  const Hooks hooks_;

  std::mutex sending_;  // Taken with the next held, so that batches leave in order.
  protocol::Frame leaving_;

  std::mutex mutex_;
  protocol::Frame batch_;
  std::uint64_t sequence_ = 0;
  std::atomic<bool> unsent_ = false;
  std::atomic<bool> closing_ = false;
  bool timer_asleep_ = true;
  std::condition_variable timer_wanted_;
  std::thread timer_;
};

}  // namespace dscuda::client
