// Each call is the first through its front, so its arguments must survive the binder.
#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <unistd.h>

#include <cstdio>

int main() {
  if (chdir("/") != 0) return 1;
  cuTexRefSetMipmapLevelClamp(nullptr, 1.5f, 2.5f);
  for (int round = 0; round < 2; ++round) {
    std::printf("status %d\n", cudaMemcpy2DAsync(reinterpret_cast<void*>(1), 2, reinterpret_cast<void*>(3), 4,
                                                 5, 6, cudaMemcpyDefault, reinterpret_cast<cudaStream_t>(8)));
  }
}
