#include "common/peer/lane_pool.h"

#include <condition_variable>
#include <mutex>
#include <optional>

#include "common/base/error.h"
#include "common/base/quiet_thread.h"

namespace dscuda::peer {

struct LanePool::Shared {
  struct Worker {
    std::optional<Lane> lane;
    bool connecting = true;
    bool assigned = false;
    std::condition_variable wake;
  };

  Shared(unsigned size, std::function<Lane()> connect, std::function<void(Lane&)> greet)
      : connect(std::move(connect)), greet(std::move(greet)), workers(size), opening(size) {}

  const std::function<Lane()> connect;
  const std::function<void(Lane&)> greet;
  std::mutex mutex;
  std::condition_variable progressed;
  std::vector<Worker> workers;
  std::vector<unsigned> opened;
  std::size_t opening;
  std::size_t busy = 0;
  const Work* work = nullptr;
  std::exception_ptr failure;  // The first is the one that every call reports.

  // Needs the mutex.
  void fail(const std::exception_ptr& cause) {
    if (failure) return;
    failure = cause;
    for (Worker& worker : workers) {
      if (worker.lane) worker.lane->shut_down();
      worker.wake.notify_one();
    }
    progressed.notify_one();
  }

  bool open(unsigned index) {
    Worker& worker = workers[index];
    std::exception_ptr refusal;
    try {
      Lane lane = connect();
      {
        const std::lock_guard lock(mutex);
        if (failure) return false;
        worker.connecting = false;
        worker.lane = std::move(lane);
      }
      greet(*worker.lane);
    } catch (...) {
      refusal = std::current_exception();
    }
    const std::lock_guard lock(mutex);
    worker.connecting = false;
    refusal ? worker.lane.reset() : opened.push_back(index);
    if (--opening == 0 && opened.empty()) fail(refusal);
    progressed.notify_one();
    return !refusal;
  }

  void perform(unsigned index, std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    try {
      (*work)(index, *workers[index].lane);
      lock.lock();
    } catch (...) {
      lock.lock();
      fail(std::current_exception());
    }
    if (--busy == 0) progressed.notify_one();
  }

  void serve(unsigned index) {
    if (!open(index)) return;
    Worker& worker = workers[index];
    for (std::unique_lock lock(mutex);; perform(index, lock)) {
      worker.wake.wait(lock, [&] { return worker.assigned || failure; });
      if (!std::exchange(worker.assigned, false)) return;
    }
  }
};

LanePool::LanePool(unsigned size, std::function<Lane()> connect, std::function<void(Lane&)> greet)
    : shared_(std::make_shared<Shared>(size, std::move(connect), std::move(greet))) {}

// Connecting cannot be interrupted, so such a thread is left to end at its deadline.
LanePool::~LanePool() {
  shut_down();
  for (std::size_t i = 0; i < threads_.size(); ++i) {
    std::unique_lock lock(shared_->mutex);
    const bool connecting = shared_->workers[i].connecting;
    lock.unlock();
    connecting ? threads_[i].detach() : threads_[i].join();
  }
}

void LanePool::open() {
  Shared& shared = *shared_;
  std::unique_lock lock(shared.mutex);
  while (!shared.failure && threads_.size() < shared.workers.size()) {
    threads_.push_back(
        quiet_thread("dscuda-peer", [kept = shared_, index = threads_.size()] { kept->serve(index); }));
  }
  shared.progressed.wait(lock, [&] { return shared.opening == 0 || shared.failure; });
  if (shared.failure) std::rethrow_exception(shared.failure);
}

void LanePool::run(std::size_t workers, const Work& work) {
  open();
  Shared& shared = *shared_;
  std::unique_lock lock(shared.mutex);
  if (!shared.failure && workers > 0) {
    shared.work = &work;
    shared.busy = std::min(workers, shared.opened.size());
    for (std::size_t i = 1; i < shared.busy; ++i) {
      shared.workers[shared.opened[i]].assigned = true;
      shared.workers[shared.opened[i]].wake.notify_one();
    }
    shared.perform(shared.opened[0], lock);
    shared.progressed.wait(lock, [&] { return shared.busy == 0; });
  }
  if (shared.failure) std::rethrow_exception(shared.failure);
}

void LanePool::shut_down() {
  const std::lock_guard lock(shared_->mutex);
  shared_->fail(std::make_exception_ptr(Error(ErrorKind::disconnected, "the connection was shut down")));
}

}  // namespace dscuda::peer
