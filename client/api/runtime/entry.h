// The frame of every runtime entry point.
//
// The two APIs number their shared errors alike, so a driver status passes through unchanged, and the
// runtime's own codes travel in CudaError too. A body may return its last driver call's status rather
// than throw it, which keeps polling cheap.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <type_traits>

#include "client/api/runtime/context.h"
#include "client/api/runtime/last_error.h"
#include "client/core/boundary.h"

namespace dscuda::client::runtime {

using dscuda::check;
using dscuda::require;

[[noreturn]] inline void fail(cudaError_t code) { throw CudaError(static_cast<CUresult>(code)); }

inline void require(bool condition, cudaError_t otherwise) {
  if (!condition) fail(otherwise);
}

// What a pointer argument that must not be null points to.
template <class T>
T& required(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

namespace detail {

template <class Body>
CUresult status_of(const Body& body) noexcept {
  if constexpr (std::is_void_v<decltype(body())>) {
    return guarded(body);
  } else {
    CUresult returned = CUDA_SUCCESS;
    const CUresult thrown = guarded([&] { returned = body(); });
    return thrown == CUDA_SUCCESS ? returned : thrown;
  }
}

inline cudaError_t finish(CUresult status) {
  return status == CUDA_SUCCESS ? cudaSuccess : record(static_cast<cudaError_t>(status));
}

}  // namespace detail

// For a call that needs no context.
template <class Body>
cudaError_t entry(const Body& body) noexcept {
  return detail::finish(detail::status_of(body));
}

// For a call that works in the current context. Any thread may reset that context, through either API;
// the driver layer then refuses the call before it has any effect, and the body runs a second time.
template <class Body>
cudaError_t in_context(const Body& body) noexcept {
  const auto attempt = [&] {
    current_context();
    return body();
  };
  CUresult status = detail::status_of(attempt);
  const bool was_reset = status == CUDA_ERROR_CONTEXT_IS_DESTROYED || status == CUDA_ERROR_INVALID_CONTEXT;
  if (was_reset && restart_current_context()) status = detail::status_of(attempt);
  return detail::finish(status);
}

// For a call that is a driver call under another name.
template <class... Parameters, class... Arguments>
cudaError_t forward_to(CUresult (*driver_call)(Parameters...), Arguments... arguments) noexcept {
  return in_context([&] { return driver_call(arguments...); });
}

}  // namespace dscuda::client::runtime
