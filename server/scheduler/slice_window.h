// Bounds the slices that one stream has queued, so that a huge grid takes bounded memory and does not fill
// the driver's own queue, in which the server would be stuck.
//
// The server takes no command while it waits for room. The stream may be waiting for one, though, as when a
// kernel spins on a flag that the host will set, so a stream that ends no slice for a while counts as
// stalled.
#pragma once

#include <chrono>
#include <deque>

#include "server/completions.h"

namespace dscuda::server {

class SliceWindow {
 public:
  static constexpr std::size_t kSlices = 256;
  static constexpr std::chrono::seconds kPatience{2};

  // False if the stream has stalled. Meanwhile, it answers those who wait for other work.
  bool await_room(const Driver& cu, Completions& completions);

  // Call it after queueing one, for which there was room.
  void note_slice(const Driver& cu, CUstream stream);

 private:
  std::deque<Owned<CUevent>> ends_;  // Of the last slices, oldest first.
  bool stalled_ = false;
};

}  // namespace dscuda::server
