// The lock through which a job's commands pass in order. A plain mutex would let a program that launches
// in a loop keep out, for ever, the thread that wants to pause it.
#pragma once

#include <atomic>
#include <mutex>

namespace dscuda::client {

class Gate {
 public:
  void lock() {
    if (wanted_.load(std::memory_order_relaxed)) const std::lock_guard pass(turnstile_);
    if (mutex_.try_lock()) return;
    ++waiters_;
    mutex_.lock();
    --waiters_;
  }

  bool has_waiters() const { return waiters_ > 0; }

  void unlock() { mutex_.unlock(); }

  // Goes before those who come to `lock` later.
  std::unique_lock<Gate> shut() {
    const std::lock_guard hold(turnstile_);
    wanted_ = true;
    mutex_.lock();
    wanted_ = false;
    return {*this, std::adopt_lock};
  }

 private:
  std::mutex mutex_;
  std::mutex turnstile_;
  std::atomic<bool> wanted_ = false;
  std::atomic<unsigned> waiters_ = 0;
};

}  // namespace dscuda::client
