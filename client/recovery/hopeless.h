// Failures that end the search for another server.
#pragma once

#include <cuda.h>

#include <stdexcept>
#include <string>

namespace dscuda::client {

// A failure that another server would not cure.
struct Hopeless : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The job's own server gave this status, which the program will hear of too.
struct JobFailed : Hopeless {
  explicit JobFailed(CUresult status)
      : Hopeless(status == CUDA_ERROR_DEVICE_UNAVAILABLE ? "the job's server was lost"
                 : status == CUDA_ERROR_CONTEXT_IS_DESTROYED
                     ? "the job has ended"
                     : "the job has failed with CUDA error " + std::to_string(status)) {}
};

}  // namespace dscuda::client
