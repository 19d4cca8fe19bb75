// The regions of a tracked job and its snapshots, as Track in common/schema/command.capnp defines them.
// Whatever reads or writes regions needs the device to be idle, and returns when it is done.
#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "server/state/region_copy.h"

namespace dscuda::server {

class JobState {
 public:
  static constexpr unsigned kSlots = 2;
  static constexpr unsigned kMaxChunksAtOnce = 64;
  using ChunkNames = capnp::List<wire::ChunkName>::Reader;

  JobState(const Driver& cu, SystemKernels& kernels) : cu_(cu), kernels_(kernels) {}

  // Makes it zeros.
  void add(ObjectId id, std::unique_ptr<Region> region);

  // Memory outlives its release for as long as it is mapped, and so does its region.
  void keep_for(ObjectId mapping, ObjectId memory);
  void release(ObjectId id);

  std::vector<digest::ChunkDigest> digests(capnp::List<std::uint64_t>::Reader except);
  std::vector<std::byte> read(ChunkNames names) const;
  void write(ChunkNames names, Bytes data) const;

  // A failure leaves the slot empty.
  void save(unsigned slot);
  void restore(unsigned slot);
  void drop(unsigned slot);

  // Whether that freed any device memory. The device may be busy.
  bool move_snapshots_to_host();

 private:
  struct Entry {
    ObjectId id;
    std::unique_ptr<Region> region;
    std::array<std::optional<RegionCopy>, kSlots> copies;
  };
  using Entries = std::vector<Entry*>;

  Entries entries() const;
  RegionCopy& copy_of(Entry& entry, unsigned slot) const;

  // Digests all chunks in one launch, and calls visit(entry, its digests) for each entry.
  template <class Visit>
  void survey(const Entries& entries, const Visit& visit);

  struct Selection {
    std::vector<DigestTask> chunks;
    std::vector<const Region*> regions;  // Each once, and gathered.
    std::size_t bytes = 0;
  };
  Selection select(ChunkNames names) const;

  const Driver& cu_;
  SystemKernels& kernels_;
  std::map<ObjectId, std::weak_ptr<Entry>> regions_;
  std::unordered_map<ObjectId, std::shared_ptr<Entry>> owners_;
  std::array<bool, kSlots> saved_{};
};

}  // namespace dscuda::server
