#pragma once

#include <atomic>
#include <functional>
#include <thread>

namespace dscuda::test {

// Repeats `turn` on a thread of its own.
class Background {
 public:
  explicit Background(const std::function<void()>& turn)
      : thread_([this, turn] {
          while (!done_) turn();
        }) {}
  ~Background() {
    done_ = true;
    thread_.join();
  }

 private:
  std::atomic<bool> done_ = false;
  std::thread thread_;
};

}  // namespace dscuda::test
