// The job whose start, memory and CPU use scripts/bench measures. It prints how long its first call
// took. With an argument it then pauses, copies that many MiB up and down, and pauses again: at each
// pause it prints "paused" and waits for a line on standard input.
// usage: bench_job [MIB]
#include <chrono>
#include <cstdint>

#include "kernels/workload.h"

using namespace dscuda;

__global__ void mark(int* flag) { *flag = 1; }

static void pause_for_measurement() {
  std::puts("paused");
  std::fflush(stdout);
  if (std::getchar() == EOF) std::exit(1);
}

static bool copy_both_ways(std::size_t bytes) {
  constexpr std::size_t kStride = 509;  // Less than a page, so that every page is touched and checked.
  std::vector<std::uint64_t> host(bytes / sizeof(std::uint64_t));
  for (std::size_t i = 0; i < host.size(); i += kStride) host[i] = i + 1;
  const DeviceArray<std::uint64_t> device(host.size());
  CUDA_CHECK(cudaDeviceSynchronize());
  pause_for_measurement();

  CUDA_CHECK(cudaMemcpy(device.data(), host.data(), bytes, cudaMemcpyHostToDevice));
  for (std::size_t i = 0; i < host.size(); i += kStride) host[i] = 0;
  device.read_into(host);
  pause_for_measurement();

  for (std::size_t i = 0; i < host.size(); i += kStride)
    if (host[i] != i + 1) return false;
  return true;
}

int main(int argc, char** argv) {
  int mebibytes = 0;
  parse_sizes(argc, argv, {{"MIB", "size of the copies", &mebibytes, 0, 1 << 20}});

  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [&] {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  };
  CUDA_CHECK(cudaFree(nullptr));
  const double first_call = elapsed();
  const DeviceArray<int> flag(std::vector<int>{0});
  mark<<<1, 1>>>(flag.data());
  const bool marked = flag.read()[0] == 1;
  std::printf("first call %.3f ms, first result %.3f ms\n", first_call, elapsed());

  const bool right = marked && (mebibytes == 0 || copy_both_ways(static_cast<std::size_t>(mebibytes) << 20));
  std::puts(right ? "PASS" : "FAIL wrong data came back");
  return !right;
}
