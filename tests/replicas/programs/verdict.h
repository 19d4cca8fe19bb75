// How these programs end. They tell a wrong result, which DS-CUDA must never deliver, from an error,
// which it may: the first prints "WRONG n bytes" and exits with 1, the second its name and exits with 3.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call) check((call), #call)

inline void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  std::printf("%s from %s\n", cudaGetErrorName(status), call);
  std::exit(3);
}

inline void compare(const char* what, const void* got, const void* expected, size_t size) {
  size_t wrong = 0;
  for (size_t i = 0; i < size; ++i)
    wrong += static_cast<const char*>(got)[i] != static_cast<const char*>(expected)[i];
  if (wrong == 0) return;
  std::printf("WRONG %zu bytes in %s\n", wrong, what);
  std::fflush(stdout);
  std::_Exit(1);  // This may be a callback's thread.
}

using Words = std::vector<unsigned>;

inline void compare_device(const char* what, const unsigned* device, const Words& expected) {
  Words got(expected.size());
  CHECK(cudaMemcpy(got.data(), device, got.size() * sizeof(unsigned), cudaMemcpyDeviceToHost));
  compare(what, got.data(), expected.data(), got.size() * sizeof(unsigned));
}

// One to one in `value`, so damage never fades, and a step that is lost or repeated shows for ever.
__host__ __device__ inline unsigned stirred(unsigned value, unsigned salt) { return value * 1664525 + salt; }
