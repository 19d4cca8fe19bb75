#include "server/scheduler/slice_window.h"

#include <algorithm>
#include <thread>

namespace dscuda::server {

bool SliceWindow::await_room(const Driver& cu, Completions& completions) {
  using namespace std::chrono_literals;
  if (ends_.size() < kSlices) return true;
  if (completions.awaited()) completions.poll();
  const auto start = std::chrono::steady_clock::now();
  // After a fault, the next launch is what reports it.
  while (cu.cuEventQuery(ends_.front().get()) == CUDA_ERROR_NOT_READY) {
    const auto waited = std::chrono::steady_clock::now() - start;
    stalled_ |= waited > kPatience;
    if (stalled_) return false;
    std::this_thread::sleep_for(std::clamp<std::chrono::nanoseconds>(waited / 4, 50us, 2ms));
    if (completions.awaited()) completions.poll();
  }
  stalled_ = false;
  return true;
}

void SliceWindow::note_slice(const Driver& cu, CUstream stream) {
  ends_.push_back(ends_.size() < kSlices ? make_event(cu) : ends_.front());
  if (ends_.size() > kSlices) ends_.pop_front();
  check(cu.cuEventRecord(ends_.back().get(), stream));
}

}  // namespace dscuda::server
