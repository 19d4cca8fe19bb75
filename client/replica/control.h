// What a program may ask and change about its replicas while it runs (dscuda.h).
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <mutex>

#include "common/servers/server_list.h"

namespace dscuda::client {

class ReplicaControl {
 public:
  enum class Correction { unset, off, on };

  std::atomic<Correction> correction = Correction::unset;
  std::array<std::atomic<unsigned>, kMaxVirtualGpus> replicas{};  // Of each GPU, less those retired.

  void set_handler(std::function<void()> handler) {
    const std::lock_guard lock(mutex_);
    handler_ = std::move(handler);
  }

  std::function<void()> handler() const {
    const std::lock_guard lock(mutex_);
    return handler_;
  }

 private:
  mutable std::mutex mutex_;
  std::function<void()> handler_;
};

}  // namespace dscuda::client
