// Tells the GPU's other guests of this job's work that runs on and on, which they would take for a busy
// donor.
//
// The pacer cannot: it does not time every launch of a kernel that has been short, and its thread may be
// blocked in the driver behind that very work. So this has a thread of its own.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "common/schema/command.capnp.h"
#include "server/backend/backend.h"
#include "server/resources.h"
#include "server/scheduler/pacing/commons.h"

namespace dscuda::server {

class Lookout {
 public:
  // Work is long if it is under way at two looks in a row.
  Lookout(const Backend& backend, const pacing::Commons& commons,
          std::chrono::milliseconds between_looks = std::chrono::milliseconds(500));
  Lookout(const Lookout&) = delete;
  ~Lookout();

  // Every command runs through this. While none does, the driver is left alone.
  template <class Run>
  void oversee(wire::Command::Reader command, const Run& run) {
    const std::unique_lock held = prepare_for(command);
    run();
    may_have_work_.store(true, std::memory_order_relaxed);
  }

 private:
  std::unique_lock<std::mutex> prepare_for(wire::Command::Reader command);
  void stop();
  void look();
  bool mark_work();

  const Backend& backend_;
  const pacing::Commons& commons_;
  const std::chrono::milliseconds between_looks_;
  const Owned<CUevent> end_of_work_;
  std::atomic<bool> may_have_work_ = false;
  bool is_awaited_ = false;  // `end_of_work_`.
  bool stopping_ = false;
  std::mutex marking_;
  std::mutex mutex_;
  std::condition_variable stop_;
  std::thread thread_;
};

}  // namespace dscuda::server
