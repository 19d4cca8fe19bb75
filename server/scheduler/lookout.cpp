#include "server/scheduler/lookout.h"

#include "common/base/quiet_thread.h"
#include "common/calls/command_traits.h"
#include "server/scheduler/gpu_device.h"

namespace dscuda::server {

Lookout::Lookout(const Backend& backend, const pacing::Commons& commons,
                 std::chrono::milliseconds between_looks)
    : backend_(backend),
      commons_(commons),
      between_looks_(between_looks),
      end_of_work_(make_event(backend.driver())),
      thread_(quiet_thread("dscuda-lookout", [this] {
        backend_.driver().cuCtxSetCurrent(backend_.context());
        std::unique_lock lock(mutex_);
        while (!stop_.wait_for(lock, between_looks_, [&] { return stopping_; })) look();
      })) {}

Lookout::~Lookout() {
  stop();
  thread_.join();
}

std::unique_lock<std::mutex> Lookout::prepare_for(wire::Command::Reader command) {
  // Marking the work would spoil the capture of a stream, which cuDNN makes of its own accord too.
  if (command.isBuildGraph() || command.isLibraryWork() || command.isLibraryRead() ||
      command.isLibraryQuery())
    return std::unique_lock(marking_);
  // From now on unfinished work need not be using the GPU, and to say that it is would cost the donor frames.
  if (calls::waits_for_a_value(command)) stop();
  return {};
}

void Lookout::stop() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  stop_.notify_one();
}

// After a fault the driver's calls fail, and the job has no work.
void Lookout::look() {
  const bool is_long =
      is_awaited_ && backend_.driver().cuEventQuery(end_of_work_.get()) == CUDA_ERROR_NOT_READY;
  commons_.note_long_work(is_long, monotonic_ms());
  if (!is_long) is_awaited_ = mark_work();
}

bool Lookout::mark_work() {
  const std::unique_lock lock(marking_, std::try_to_lock);
  return lock && may_have_work_.exchange(false) &&
         backend_.driver().cuCtxRecordEvent(backend_.context(), end_of_work_.get()) == CUDA_SUCCESS;
}

}  // namespace dscuda::server
