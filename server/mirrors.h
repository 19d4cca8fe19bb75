// The device's copies of pinned and managed host memory (common/mirror/page_change.h).
#pragma once

#include <map>

#include "server/connection.h"
#include "server/memory.h"
#include "server/resources.h"

namespace dscuda::server {

class Mirrors {
 public:
  Mirrors(const Backend& backend, Objects& objects, const Memory& memory)
      : backend_(backend), objects_(objects), memory_(memory) {}

  void add(wire::AddMirror::Reader command);
  void merge(CommandData& data);

  // Valid until the next call.
  Bytes collect();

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
  DeviceMirror resolve(ObjectId id, const Mirror& mirror) const;

  const Backend& backend_;
  Objects& objects_;
  const Memory& memory_;
  std::optional<Tools> tools_;
  std::map<ObjectId, std::weak_ptr<Mirror>> mirrors_;
};

}  // namespace dscuda::server
