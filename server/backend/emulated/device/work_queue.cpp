#include "server/backend/emulated/device/work_queue.h"

#include <algorithm>
#include <cstdio>
#include <vector>

#include "common/base/cuda_error.h"
#include "common/base/quiet_thread.h"

namespace dscuda::server::emulated {
namespace {

// Past this, submit waits, as a launch does when a GPU's queue is full.
constexpr std::size_t kMaxPending = 1 << 16;

// The host may write the memory that a task waits on, and nothing announces that.
constexpr std::chrono::milliseconds kRecheckPeriod{1};

}  // namespace

WorkQueue::WorkQueue() : thread_(quiet_thread("emulated-queue", [this] { serve(); })) {}

WorkQueue::~WorkQueue() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  submitted_.notify_one();
  thread_.join();
}

void WorkQueue::check_health() const { check(fault_); }

void WorkQueue::submit(Task task) {
  check_health();
  {
    std::unique_lock lock(mutex_);
    progressed_.wait(lock, [&] { return entries_.size() < kMaxPending; });
    entries_.push_back({std::move(task)});
  }
  submitted_.notify_one();
}

void WorkQueue::run_and_wait(Task task) {
  bool finished = false;
  std::unique_lock lock(mutex_);
  entries_.push_back({std::move(task), &finished});
  submitted_.notify_one();
  progressed_.wait(lock, [&] { return finished; });
}

void WorkQueue::synchronize(CUstream stream) {
  run_and_wait({stream});
  check_health();
}

bool WorkQueue::is_idle(CUstream stream) {
  const auto precedes = [&](CUstream other) { return !stream || !other || other == stream; };
  const std::lock_guard lock(mutex_);
  return !(running_ && precedes(*running_)) &&
         std::none_of(entries_.begin(), entries_.end(),
                      [&](const Entry& entry) { return precedes(entry.task.stream); });
}

void WorkQueue::run_alone(const std::function<void()>& action) {
  std::exception_ptr failure;
  run_and_wait({nullptr, [&] {
                  try {
                    action();
                  } catch (...) {
                    failure = std::current_exception();
                  }
                }});
  if (failure) std::rethrow_exception(failure);
}

void WorkQueue::wait_until(const std::function<bool()>& condition) {
  std::unique_lock lock(mutex_);
  progressed_.wait(lock, [&] { return fault_ != CUDA_SUCCESS || condition(); });
  check_health();
}

std::deque<WorkQueue::Entry>::iterator WorkQueue::next_ready() {
  std::vector<CUstream> held;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    const Task& task = entry->task;
    const bool behind = task.stream ? std::count(held.begin(), held.end(), task.stream) > 0 : !held.empty();
    if (behind) continue;
    if (!task.ready || fault_ != CUDA_SUCCESS || task.ready()) return entry;
    if (!task.stream) break;
    held.push_back(task.stream);
  }
  return entries_.end();
}

void WorkQueue::execute(const Task& task) {
  try {
    task.run();
  } catch (const CudaError& error) {
    if (*error.what()) std::fprintf(stderr, "dscuda emulator: %s\n", error.what());
    fault_ = error.status();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "dscuda emulator: cannot go on (%s)\n", error.what());
    fault_ = CUDA_ERROR_LAUNCH_FAILED;
  }
}

void WorkQueue::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    submitted_.wait(lock, [&] { return stopping_ || !entries_.empty(); });
    if (stopping_) return;
    const auto next = next_ready();
    if (next == entries_.end()) {
      submitted_.wait_for(lock, kRecheckPeriod);
      continue;
    }
    Entry entry = std::move(*next);
    entries_.erase(next);
    running_ = entry.task.stream;
    if (!entry.task.instant) lock.unlock();
    if (entry.task.run && (entry.finished != nullptr || fault_ == CUDA_SUCCESS)) execute(entry.task);
    entry.task = {};
    if (!lock) lock.lock();
    running_.reset();
    if (entry.finished != nullptr) *entry.finished = true;
    progressed_.notify_all();
  }
}

}  // namespace dscuda::server::emulated
