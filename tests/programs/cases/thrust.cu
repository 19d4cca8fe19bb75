// Thrust and CUB, which choose their kernels from the device's and the functions' attributes.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <algorithm>
#include <cub/block/block_reduce.cuh>
#include <numeric>

#include "tests/programs/cases/cases.h"

static std::vector<int> numbers() {
  const Bytes bytes = pattern(10007);
  return {bytes.begin(), bytes.end()};
}

static std::vector<int> to_host(const thrust::device_vector<int>& device) {
  std::vector<int> host(device.size());
  thrust::copy(device.begin(), device.end(), host.begin());
  return host;
}

CASE(reduce) {
  const std::vector<int> host = numbers();
  const thrust::device_vector<int> device(host);
  REQUIRE(thrust::reduce(device.begin(), device.end()) == std::accumulate(host.begin(), host.end(), 0));
}

CASE(scan) {
  std::vector<int> host = numbers();
  thrust::device_vector<int> device(host);
  thrust::inclusive_scan(device.begin(), device.end(), device.begin());
  std::partial_sum(host.begin(), host.end(), host.begin());
  REQUIRE(to_host(device) == host);
}

CASE(sort) {
  std::vector<int> host = numbers();
  thrust::device_vector<int> device(host);
  thrust::sort(device.begin(), device.end());
  std::sort(host.begin(), host.end());
  REQUIRE(to_host(device) == host);
}

__global__ void sum_thread_numbers(int* out) {
  using Reduce = cub::BlockReduce<int, 128>;
  __shared__ Reduce::TempStorage storage;
  const int sum = Reduce(storage).Sum(threadIdx.x);
  if (threadIdx.x == 0) *out = sum;
}

CASE(block_reduce) {
  int* out = zeroed<int>(1);
  sum_thread_numbers<<<1, 128>>>(out);
  REQUIRE(fetch(out) == 127 * 64);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
