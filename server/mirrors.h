// The device's copies of pinned and managed host memory (common/mirror/page_change.h).
#pragma once

#include <map>

#include "server/connection.h"
#include "server/memory.h"
#include "server/resources.h"
#include "server/state/aliases.h"

namespace dscuda::server {

class Mirrors {
 public:
  Mirrors(const Backend& backend, Objects& objects, const Memory& memory)
      : backend_(backend), objects_(objects), memory_(memory) {}

  void add(wire::AddMirror::Reader command);
  void merge(CommandData& data, Aliases& aliases);

  DeviceBuffer twin_of(ObjectId id) const { return objects_.get<Mirror*>(id, Kind::mirror)->twin; }

  // Both are valid until the next call. The second is slower, and its answer depends only on the
  // memory's contents, provided that no kernel runs.
  MutableBytes collect();
  MutableBytes collect_in_order();

 private:
  struct Mirror {
    DevicePtr address;
    std::size_t bytes;
    DeviceBuffer twin;
  };
  // Made for the first mirror; most jobs have none.
  struct Tools {
    Owned<CUstream> stream;
    PinnedBuffer changes;
    std::unique_ptr<ChangeScanner> scanner;
  };

  Tools& tools();
  std::vector<DeviceMirror> targets();
  DeviceMirror resolve(ObjectId id, const Mirror& mirror) const;

  const Backend& backend_;
  Objects& objects_;
  const Memory& memory_;
  std::optional<Tools> tools_;
  std::vector<mirror::PageChange> ordered_;
  std::map<ObjectId, std::weak_ptr<Mirror>> mirrors_;
};

}  // namespace dscuda::server
