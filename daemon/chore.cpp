#include "daemon/chore.h"

#include <condition_variable>
#include <mutex>

#include "common/base/quiet_thread.h"

namespace dscuda::daemon {
namespace {

constexpr std::chrono::seconds kStopWait{3};

}  // namespace

struct Chore::Flags {
  std::mutex mutex;
  std::condition_variable changed;
  bool hurried = false;
  bool stopping = false;
  bool stopped = false;

  void raise(bool& flag) {
    const std::lock_guard lock(mutex);
    flag = true;
    changed.notify_all();
  }

  // False once it is time to stop.
  bool rest(std::chrono::seconds period) {
    std::unique_lock lock(mutex);
    changed.wait_for(lock, period, [&] { return hurried || stopping; });
    hurried = false;
    return !stopping;
  }
};

Chore::Chore(const char* name, std::chrono::seconds period, std::function<void()> work,
             std::function<void()> last)
    : flags_(std::make_shared<Flags>()),
      thread_(quiet_thread(name, [flags = flags_, period, work = std::move(work), last = std::move(last)] {
        do {
          work();
        } while (flags->rest(period));
        last();
        flags->raise(flags->stopped);
      })) {}

Chore::~Chore() {
  flags_->raise(flags_->stopping);
  std::unique_lock lock(flags_->mutex);
  const bool stopped = flags_->changed.wait_for(lock, kStopWait, [&] { return flags_->stopped; });
  lock.unlock();
  stopped ? thread_.join() : thread_.detach();
}

void Chore::hurry() { flags_->raise(flags_->hurried); }

}  // namespace dscuda::daemon
