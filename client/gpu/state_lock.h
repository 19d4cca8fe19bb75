// One lock guards all of the virtual GPUs' state. It is let go for every wait and every large
// transfer, so threads overlap where it matters, and nothing else in this folder needs a lock.
// The price: state may change across any call that can wait.
#pragma once

#include <condition_variable>
#include <mutex>
#include <utility>

namespace dscuda::client {

class StateLock {
 public:
  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

  template <class Predicate>
  void wait(std::condition_variable& condition, Predicate done) {
    std::unique_lock held(mutex_, std::adopt_lock);
    condition.wait(held, done);
    held.release();
  }

 private:
  std::mutex mutex_;
};

class Unlocked {
 public:
  explicit Unlocked(StateLock& lock) : lock_(lock) { lock_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  ~Unlocked() { lock_.lock(); }

 private:
  StateLock& lock_;
};

}  // namespace dscuda::client
