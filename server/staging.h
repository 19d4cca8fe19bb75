// Pinned memory between the network and the GPU. There is a fixed amount: when the device falls
// behind, the server stops reading, and TCP holds the client back.
#pragma once

#include <deque>
#include <vector>

#include "server/completions.h"

namespace dscuda::server {

// For data of up to one chunk, on the thread that runs commands.
class Staging {
 public:
  struct Lease {
    MutableBytes bytes;
    std::shared_ptr<void> hold;
  };

  Staging(const Driver& cu, Completions& completions);

  Lease take(std::size_t bytes);

 private:
  bool move_to_free_buffer();

  const Driver& cu_;
  Completions& completions_;
  std::vector<std::shared_ptr<PinnedBuffer>> buffers_;
  std::size_t current_ = 0;
  std::size_t used_ = 0;
};

// The chunk buffers of one stripe's thread.
class StripeStaging {
 public:
  struct Slot {
    PinnedBuffer buffer;
    Owned<CUevent> copied;  // The user records this after the copy that uses the buffer.
  };

  // The oldest slot once its copy is done, or a new one if there are fewer than `limit`. It is
  // never the slot that the last call gave.
  Slot& next(const Driver& cu, std::size_t limit);

 private:
  std::deque<std::unique_ptr<Slot>> slots_;
};

}  // namespace dscuda::server
