// Each thread's last error, which every runtime entry point records its failure in.
//
// Errors that outlive a call (a kernel's fault, a lost server) are not kept here: the driver layer
// returns them from every later call, and they are recorded afresh each time.
#pragma once

#include <cuda_runtime_api.h>

namespace dscuda::client::runtime {

// Returns `status`. cudaErrorNotReady is an answer, not a failure, and is not recorded.
cudaError_t record(cudaError_t status) noexcept;

void clear_last_error() noexcept;

// The whole body of an entry point that is not supported.
cudaError_t refuse(const char* name);

}  // namespace dscuda::client::runtime
