// Objects by handle. Handles are serial numbers, so a stale or invented one is an error and never
// a pointer.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "common/base/cuda_error.h"

namespace dscuda::server::emulated {

inline std::uint64_t next_handle() {
  static std::atomic<std::uint64_t> next = 16;  // Past CUDA's special stream handles.
  return next++;
}

template <class Handle, class Object>
class Registry {
 public:
  Handle add(std::shared_ptr<Object> object) {
    Handle handle;
    if constexpr (std::is_pointer_v<Handle>) {
      handle = reinterpret_cast<Handle>(next_handle());
    } else {
      handle = next_handle();
    }
    add_as(handle, std::move(object));
    return handle;
  }

  void add_as(Handle handle, std::shared_ptr<Object> object) {
    const std::lock_guard lock(mutex_);
    objects_.emplace(handle, std::move(object));
  }

  std::shared_ptr<Object> find(Handle handle) const {
    const std::lock_guard lock(mutex_);
    const auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second;
  }

  std::shared_ptr<Object> get(Handle handle) const {
    auto object = find(handle);
    require(object != nullptr, CUDA_ERROR_INVALID_HANDLE);
    return object;
  }

  std::shared_ptr<Object> remove(Handle handle) {
    const std::lock_guard lock(mutex_);
    auto node = objects_.extract(handle);
    require(!node.empty(), CUDA_ERROR_INVALID_HANDLE);
    return std::move(node.mapped());
  }

 private:
  mutable std::mutex mutex_;
  std::unordered_map<Handle, std::shared_ptr<Object>> objects_;
};

}  // namespace dscuda::server::emulated
