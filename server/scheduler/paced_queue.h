// A job's way to a GPU that it shares with a donor: the pacer on the real device, and what copies cost.
#pragma once

#include "server/scheduler/courtesy.h"
#include "server/scheduler/gpu_device.h"
#include "server/scheduler/lookout.h"
#include "server/scheduler/pacing/library_calls.h"
#include "server/scheduler/share.h"

namespace dscuda::server {

class PacedQueue {
 public:
  PacedQueue(const Backend& backend, Completions& completions, const Share& share)
      : device_(backend, completions, share.settings.emulated_donor),
        pacer_(device_, share.settings, *share.board, *share.seat),
        lookout_(backend, pacer_.commons()) {}

  pacing::Pacer& pacer() { return pacer_; }
  Lookout& lookout() { return lookout_; }
  pacing::LibraryCalls& library_calls() { return library_calls_; }
  Courtesy courtesy() const { return Courtesy(pacer_.commons()); }

  // Work that streams through memory. `queue(first, count)` gets a range of the bytes, or all of them unless
  // `divisible`.
  enum class Pass { copy, fill, digest };
  template <class Queue>
  void run(Pass pass, CUstream stream, std::uint64_t bytes, bool divisible, const Queue& queue) {
    constexpr std::uint64_t kWave = 16 * kMiB;
    const pacing::Work work{stream, costs_[static_cast<std::size_t>(pass)], kWave, divisible ? kMiB : 0};
    for (std::uint64_t first = 0, count = 0; first < bytes; first += count) {
      count = pacer_.admit(work, bytes - first);
      pacer_.run(work, count, nullptr, [&] { queue(first, count); });
    }
  }

 private:
  GpuDevice device_;
  pacing::Pacer pacer_;
  Lookout lookout_;
  std::array<std::shared_ptr<pacing::Cost>, 3> costs_{
      std::make_shared<pacing::Cost>(), std::make_shared<pacing::Cost>(), std::make_shared<pacing::Cost>()};
  pacing::LibraryCalls library_calls_{pacer_};
};

}  // namespace dscuda::server
