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
  void load(ObjectId id, Bytes image, bool was_sent);
  ModuleCache::KeptImage keep(wire::LoadModule::Reader command, std::vector<std::byte> image) const;

  Answer link(wire::Link::Reader command, CommandData& data) const;
  Answer find_function(wire::FindSymbol::Reader command);
  Answer find_variable(wire::FindSymbol::Reader command);

 private:
  const Driver& cu_;
  Objects& objects_;
  ModuleCache cache_;
};

}  // namespace dscuda::server
