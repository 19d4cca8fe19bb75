// What a peer's thread can ask of a job's state (common/schema/peer.capnp). Failures are CudaErrors.
#pragma once

#include "common/base/cuda_error.h"
#include "common/peer/state_source.h"
#include "server/backend/driver.h"

namespace dscuda::server {

class PeerView {
 public:
  using Chunks = std::span<const digest::ChunkDigest>;

  virtual ~PeerView() = default;

  virtual peer::Survey survey() = 0;

  // Returns with the chunks' bytes end to end in pinned memory.
  virtual void read(Chunks chunks, std::byte* into, CUstream stream) = 0;
};

// Keeps a failure from letting go of memory that copies in the stream still use.
class StreamDrain {
 public:
  StreamDrain(const Driver& cu, CUstream stream) : cu_(cu), stream_(stream) {}
  StreamDrain(const StreamDrain&) = delete;
  ~StreamDrain() {
    if (!finished_) cu_.cuStreamSynchronize(stream_);
  }

  void finish() {
    finished_ = true;
    check(cu_.cuStreamSynchronize(stream_));
  }

 private:
  const Driver& cu_;
  CUstream stream_;
  bool finished_ = false;
};

}  // namespace dscuda::server
