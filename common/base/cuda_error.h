// A failure that has a CUDA status of its own.
#pragma once

#include <cuda.h>

#include <stdexcept>
#include <string>

namespace dscuda {

// The message is empty where the status says all that CUDA itself would say.
class CudaError : public std::runtime_error {
 public:
  explicit CudaError(CUresult status, const std::string& message = {})
      : std::runtime_error(message), status_(status) {}
  CUresult status() const { return status_; }

 private:
  CUresult status_;
};

inline void require(bool condition, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw CudaError(otherwise);
}

inline void check(CUresult status) { require(status == CUDA_SUCCESS, status); }

}  // namespace dscuda
