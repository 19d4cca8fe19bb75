// One GPU's copies of the host memory that its kernels use. The host's changes go before each
// launch and the device's come back with each synchronization (common/mirror/page_change.h).
#pragma once

#include <mutex>

#include "client/gpu/host_memory.h"
#include "client/gpu/object.h"

namespace dscuda::client {

class Mirrors : public std::enable_shared_from_this<Mirrors> {
 public:
  Mirrors(std::shared_ptr<Link> link, HostMemory& host, Registry& registry)
      : link_(std::move(link)), host_(host), registry_(registry) {}

  bool empty() const { return entries_.empty(); }
  bool has(const HostRegion& region) const { return entries_.contains(region.id); }

  // `name` is what commands call the region's start.
  void add(const std::shared_ptr<HostRegion>& region, DevicePtr name);
  DevicePtr name_of(const HostRegion& region, const std::byte* host) const;

  // Mirrors whatever has been exposed, and then pushes.
  void prepare_for_kernels();
  void push();

  // For a command that answers with changes: they are applied as they arrive.
  std::shared_ptr<Completion> expect_changes();
  void collect_rest(const Completion& first);
  void pull();

  void clear();

 private:
  struct Entry;

  void apply(Bytes changes);

  std::shared_ptr<Link> link_;
  HostMemory& host_;
  Registry& registry_;
  std::uint64_t exposures_seen_ = 0;

  // `apply` runs without the state lock. It and the writers of entries and twins take this one.
  std::mutex mutex_;
  std::map<ObjectId, Entry*> entries_;
};

}  // namespace dscuda::client
