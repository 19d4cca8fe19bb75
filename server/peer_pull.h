// The target's part in a move: PullState in common/schema/command.capnp.
//
// The job stands still during the last pull, so lanes, threads and pinned memory are all made by the first.
#pragma once

#include "server/answer.h"
#include "server/staging.h"
#include "server/state/job_state.h"

namespace dscuda::server {

class PeerPull {
 public:
  PeerPull(const Backend& backend, WarmKernels& kernels, JobState& state)
      : backend_(backend), cu_(backend.driver()), kernels_(kernels), state_(state) {}

  // Needs the device to be idle.
  Answer run(wire::PullState::Reader command);

 private:
  using Chunks = std::span<const digest::ChunkDigest>;

  struct Round {
    std::vector<digest::ChunkDigest> theirs;
    std::vector<digest::ChunkDigest> zeros;  // Those that differ, by what they are there.
    std::vector<digest::ChunkDigest> data;
    std::size_t copied = 0;  // Of `data`.
  };
  struct Worker {
    StripeStaging staging;
    StripeStaging::Slot* slot = nullptr;
  };

  void connect(wire::PeerAccess::Reader given);
  void disconnect();
  Round compare(bool last);
  std::uint64_t copy(Round& round, std::uint64_t budget);
  void verify(const Round& round);

  const Backend& backend_;
  const Driver& cu_;
  WarmKernels& kernels_;
  JobState& state_;
  std::optional<PeerAccess> access_;  // While the source is usable.
  std::optional<peer::StateSource> source_;
  std::vector<Worker> workers_;
  std::optional<Round> round_;
};

}  // namespace dscuda::server
