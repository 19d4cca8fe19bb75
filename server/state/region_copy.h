// One region's part of a snapshot. It remembers each chunk's digest, so a chunk is copied only when
// that differs, and a chunk of zeros is never stored.
#pragma once

#include "server/state/region.h"

namespace dscuda::server {

class RegionCopy {
 public:
  using Digests = std::span<const DigestTask>;  // Of the region as it is now.

  // All zeros. Copies are enqueued on `stream`.
  RegionCopy(const Driver& cu, CUstream stream, const Region& region);

  bool on_device() const { return device_.has_value(); }
  void move_to_host();

  // After a failure the copy is useless.
  void save(Digests now);
  bool matches(Digests now) const;
  void restore(Digests now) const;

 private:
  template <class Action>
  void each_changed_run(Digests now, const Action& action) const;
  void choose_place();
  void store_on_host(std::size_t index, CUdeviceptr from);

  const Driver& cu_;
  CUstream stream_;
  const Region& region_;
  std::vector<std::uint64_t> digests_;
  // Neither is there until there is something to store.
  std::optional<DeviceBuffer> device_;
  std::vector<std::vector<std::byte>> host_;
};

}  // namespace dscuda::server
