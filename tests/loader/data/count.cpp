// Asks the runtime for its devices from the earliest constructor a program may have.
// It serves as a program and as a library.
#include <cuda_runtime_api.h>

#include <cstdio>

__attribute__((constructor(101))) static void count_devices() {
  int count = 0;
  cudaGetDeviceCount(&count);
  std::printf("runtime %d\n", count);
}

__attribute__((weak)) int main() {}
