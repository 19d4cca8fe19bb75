// Adds two vectors and compares every element with the CPU's sum.
#include "kernels/workload.h"

using namespace dscuda;

constexpr int kBlock = 256;

__global__ void add_vectors(const float* a, const float* b, float* sum, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) sum[i] = a[i] + b[i];
}

int main(int argc, char** argv) {
  int count = 100000;
  parse_sizes(argc, argv, {{"ELEMENTS", "length of the vectors", &count, 1, 1 << 30}});

  std::vector<float> a(count), b(count);
  for (int i = 0; i < count; ++i) {
    a[i] = 0.37f * (i % 1009);
    b[i] = 1.0f / (1 + i % 997);
  }
  const DeviceArray<float> device_a(a), device_b(b), device_sum(count);
  add_vectors<<<blocks_for(count, kBlock), kBlock>>>(device_a.data(), device_b.data(), device_sum.data(),
                                                     count);
  CUDA_CHECK(cudaGetLastError());

  const std::vector<float> sum = device_sum.read();
  for (int i = 0; i < count; ++i) {
    if (sum[i] == a[i] + b[i]) continue;
    std::printf("FAIL element %d is %.9g; the CPU has %.9g\n", i, sum[i], a[i] + b[i]);
    return 1;
  }
  std::printf("PASS vector add of %d elements\n", count);
}
