// Where C++ ends and CUDA's C interface begins.
#pragma once

#include <cuda.h>

#include <utility>

#include "common/base/cuda_error.h"

#define DSCUDA_EXPORT extern "C" __attribute__((visibility("default")))

namespace dscuda::client {

// The status for the exception in flight. Its message, if it has one, goes to the user.
CUresult status_of_current_exception() noexcept;

// Runs the body of an entry point.
template <class Body>
CUresult guarded(Body&& body) noexcept {
  try {
    body();
    return CUDA_SUCCESS;
  } catch (...) {
    return status_of_current_exception();
  }
}

// Tells the user, once, that `name` is not supported, and returns CUDA_ERROR_NOT_SUPPORTED.
CUresult refuse(const char* name) noexcept;

// While one lives, the null stream means this thread's own: the `_ptsz` and `_ptds` entry points.
class PerThreadDefaultStream {
 public:
  PerThreadDefaultStream() : before_(std::exchange(active_, true)) {}
  PerThreadDefaultStream(const PerThreadDefaultStream&) = delete;
  ~PerThreadDefaultStream() { active_ = before_; }

  static bool active() { return active_; }

 private:
  static inline thread_local bool active_ = false;
  bool before_;
};

}  // namespace dscuda::client
