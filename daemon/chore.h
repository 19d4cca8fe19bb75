// A thread for work that can hang: a call to a driver, a desktop or a disk.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <thread>

namespace dscuda::daemon {

// Runs `work` at once and then after each period, and `last` when its owner goes. One that is stuck then is
// left behind, so both must own all that they use.
class Chore {
 public:
  Chore(
      const char* name, std::chrono::seconds period, std::function<void()> work,
      std::function<void()> last = [] {});
  ~Chore();

  void hurry();

 private:
  struct Flags;

  std::shared_ptr<Flags> flags_;
  std::thread thread_;
};

}  // namespace dscuda::daemon
