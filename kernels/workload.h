// What the example workloads share. They are ordinary CUDA programs and know nothing of DS-CUDA.
// Each exits with 0 when the GPU agrees with the CPU, 1 when it does not or a CUDA call fails, and
// 2 for bad arguments.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "kernels/arguments.h"

#define CUDA_CHECK(call) dscuda::check_cuda((call), #call)

namespace dscuda {

inline void check_cuda(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "FAIL %s: %s (%s)\n", call, cudaGetErrorString(status), cudaGetErrorName(status));
  std::exit(1);
}

constexpr unsigned blocks_for(int items, int per_block) { return (items + per_block - 1) / per_block; }

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(std::size_t count) : count_(count) { CUDA_CHECK(cudaMalloc(&data_, bytes())); }
  explicit DeviceArray(const std::vector<T>& from) : DeviceArray(from.size()) {
    CUDA_CHECK(cudaMemcpy(data_, from.data(), bytes(), cudaMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data_); }

  T* data() const { return data_; }

  void read_into(std::vector<T>& into) const {
    into.resize(count_);
    CUDA_CHECK(cudaMemcpy(into.data(), data_, bytes(), cudaMemcpyDeviceToHost));
  }

  std::vector<T> read() const {
    std::vector<T> values;
    read_into(values);
    return values;
  }

 private:
  std::size_t bytes() const { return count_ * sizeof(T); }

  T* data_ = nullptr;
  std::size_t count_;
};

}  // namespace dscuda
