#include "client/api/runtime/last_error.h"

#include <utility>

#include "client/core/boundary.h"

namespace dscuda::client::runtime {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

}  // namespace

cudaError_t record(cudaError_t status) noexcept {
  if (status != cudaSuccess && status != cudaErrorNotReady) last_error = status;
  return status;
}

void clear_last_error() noexcept { last_error = cudaSuccess; }

cudaError_t refuse(const char* name) { return record(static_cast<cudaError_t>(client::refuse(name))); }

}  // namespace dscuda::client::runtime

using namespace dscuda::client::runtime;

DSCUDA_EXPORT cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

DSCUDA_EXPORT cudaError_t cudaPeekAtLastError() { return last_error; }
