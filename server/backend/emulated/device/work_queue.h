// The device's asynchronous work, done one task at a time on a thread of its own.
//
// Tasks run in the order given, which is a valid schedule for any number of streams. Only a task
// that is not ready lets other streams' tasks pass, since one of them may be what it waits for.
// A task that throws leaves a sticky error, as a fault on a GPU does, and later work is dropped.
#pragma once

#include <cuda.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

namespace dscuda::server::emulated {

class WorkQueue {
 public:
  struct Task {
    CUstream stream = nullptr;  // Null is ordered with every stream.
    std::function<void()> run;
    std::function<bool()> ready;  // Optional.
    bool instant = false;         // Its effect is never seen while its stream still looks busy.
  };

  WorkQueue();
  ~WorkQueue();

  void submit(Task task);

  // Waits for the stream's work so far.
  void synchronize(CUstream stream);

  // Whether synchronize would return at once.
  bool is_idle(CUstream stream);

  // Runs `action` after all work so far, while nothing else runs, and also after a fault.
  void run_alone(const std::function<void()>& action);

  // Waits until the tasks have made `condition` true.
  void wait_until(const std::function<bool()>& condition);

  // Throws the sticky error, if there is one, as all of the above but run_alone do.
  void check_health() const;
  CUresult fault() const { return fault_; }

 private:
  struct Entry {
    Task task;
    bool* finished = nullptr;  // Set for a caller who waits; such a task is never dropped.
  };

  void run_and_wait(Task task);
  std::deque<Entry>::iterator next_ready();
  void execute(const Task& task);
  void serve();

  std::mutex mutex_;
  std::condition_variable submitted_;
  std::condition_variable progressed_;
  std::deque<Entry> entries_;
  std::atomic<CUresult> fault_ = CUDA_SUCCESS;
  std::optional<CUstream> running_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace dscuda::server::emulated
