// An object that has state. Making one costs nothing and keeps the object alive; the driver is asked
// about it, and memory set aside for it, only when its state is wanted. It is for any thread.
#pragma once

#include "server/module_cache.h"
#include "server/state/module_state.h"
#include "server/state/region.h"

namespace dscuda::server {

class TrackedObject {
 public:
  // A peer's region is its own, and stays readable for as long as it and this object are held.
  enum class User { executor, peer };

  virtual ~TrackedObject() = default;

  // Null if it has nothing that can be read.
  virtual std::unique_ptr<Region> open(User user) = 0;

  // As in LooseState, without looking at memory.
  virtual std::string obstacle() { return {}; }
  virtual const ModuleState* module_state() { return nullptr; }
};

using Tracked = std::shared_ptr<TrackedObject>;

// `address` is that of the mapping which owns the memory, or 0 for the memory of createMemory.
Tracked track_memory(const Backend& backend, Memory::Physical memory, std::size_t bytes, CUdeviceptr address);
Tracked track_buffer(DeviceBuffer buffer, std::size_t bytes);

// `kind` is that of an array or of a mipmap.
Tracked track_array(const Driver& cu, std::shared_ptr<void> array, Kind kind);

// The first looks at the image when it must. The second does so now, and takes the variables' present values
// as their zero.
Tracked track_module(const Backend& backend, std::shared_ptr<void> module, ModuleCache::KeptImage image);
Tracked track_module_exactly(const Backend& backend, const SystemKernels& kernels,
                             std::shared_ptr<void> module, Bytes image);

}  // namespace dscuda::server
