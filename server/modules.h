// Loading and linking device code, and finding what is in it.
#pragma once

#include "server/answer.h"
#include "server/connection.h"
#include "server/memory.h"
#include "server/module_cache.h"

namespace dscuda::server {

class Modules {
 public:
  Modules(const Driver& cu, Objects& objects, ModuleCache cache)
      : cu_(cu), objects_(objects), cache_(std::move(cache)) {}

  // Two steps, so that loading can be tried again. An image that was sent is cached once it has loaded.
  std::vector<std::byte> fetch(wire::LoadModule::Reader command, CommandData& data) const;
  // A `substitute` is loaded in the image's place if the driver takes it, and `load` says whether it did.
  bool load(ObjectId id, Bytes image, bool was_sent, const void* substitute = nullptr);
  ModuleCache::KeptImage keep(wire::LoadModule::Reader command, std::vector<std::byte> image) const;

  const ModuleCache& cache() const { return cache_; }

  Answer link(wire::Link::Reader command, CommandData& data) const;
  Answer find_function(wire::FindSymbol::Reader command);
  Answer find_variable(wire::FindSymbol::Reader command);

 private:
  const Driver& cu_;
  Objects& objects_;
  ModuleCache cache_;
};

}  // namespace dscuda::server
