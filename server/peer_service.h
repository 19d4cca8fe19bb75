// Answers peer lanes (common/schema/peer.capnp), each on a thread of its own.
#pragma once

#include <list>
#include <thread>

#include "server/state/job_state.h"

namespace dscuda::server {

class PeerService {
 public:
  PeerService(const Backend& backend, JobState& state) : backend_(backend), state_(state) {}
  ~PeerService();

  // For any thread.
  void add(Lane lane);

 private:
  // It outlasts its lane and serves a later one, since freeing pinned memory would wait for the job's
  // kernels.
  struct Desk {
    std::optional<Lane> lane;
    std::thread thread;
    Owned<CUstream> stream;
    std::optional<PinnedBuffer> staging;
  };

  void serve(Desk& desk);
  void answer(Desk& desk, Bytes frame);
  void prepare(Desk& desk) const;
  PeerView& view(bool snapshot) const;

  const Backend& backend_;
  JobState& state_;
  std::mutex mutex_;
  std::list<Desk> desks_;
};

}  // namespace dscuda::server
