// The snapshot in slot 0, for peers. It shares the job's own copies, and so keeps those of released regions.
// The executor waits for a peer's read only to change the snapshot, which waits for the device anyway.
#pragma once

#include <map>
#include <mutex>

#include "server/state/peer_view.h"
#include "server/state/region_copy.h"

namespace dscuda::server {

class SnapshotView final : public PeerView {
 public:
  using Copies = std::map<ObjectId, std::shared_ptr<RegionCopy>>;

  explicit SnapshotView(const Driver& cu) : cu_(cu) {}

  // Between these two, the copies may be changed only by `move_to_host`.
  void publish(Copies copies, std::string obstacle);
  void withdraw();

  // Whether that freed any device memory.
  bool move_to_host();

  peer::Survey survey() override;
  void read(Chunks chunks, std::byte* into, CUstream stream) override;

 private:
  const Copies& published() const;

  const Driver& cu_;
  std::mutex mutex_;
  std::optional<Copies> copies_;
  std::string obstacle_;
};

}  // namespace dscuda::server
