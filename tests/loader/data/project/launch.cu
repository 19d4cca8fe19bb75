#include <cstdio>

#ifdef SEPARABLE
extern __device__ int twice(int value);
#else
__device__ int twice(int value) { return 2 * value; }
#endif

extern "C" __global__ void kernel(int value, int* result) { *result = twice(value); }

int main() {
#ifdef __DSCUDA__
  std::puts("built for DS-CUDA");
#endif
  kernel<<<3, 5>>>(7, nullptr);
}
