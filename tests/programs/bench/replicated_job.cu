// The job whose memory and traffic scripts/bench measures under replicas. It queues the launches,
// printing its peak memory after a tenth of them and after all, and then reads back that many MiB.
// usage: bench_replicated_job [LAUNCHES] [MIB]
#include <algorithm>
#include <fstream>
#include <string>

#include "kernels/workload.h"

using namespace dscuda;

__global__ void count(int* launches) { ++*launches; }

static double peak_mib() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) continue;
  double kib = 0;
  status >> kib;
  return kib / 1024;
}

static bool read_back(std::size_t bytes) {
  const DeviceArray<char> device(bytes);
  CUDA_CHECK(cudaMemset(device.data(), 'x', bytes));
  const std::vector<char> host = device.read();
  return std::all_of(host.begin(), host.end(), [](char byte) { return byte == 'x'; });
}

int main(int argc, char** argv) {
  int launches = 0, mebibytes = 0;
  parse_sizes(argc, argv,
              {{"LAUNCHES", "how many to queue", &launches, 0, 1000000000},
               {"MIB", "size of the read-back", &mebibytes, 0, 1 << 20}});

  const DeviceArray<int> counter(std::vector<int>{0});
  bool right = true;
  int done = 0;
  for (const int goal : {launches / 10, launches}) {
    for (; done < goal; ++done) count<<<1, 1>>>(counter.data());
    right = right && counter.read()[0] == goal;
    std::printf("peak %.1f MiB\n", peak_mib());
  }
  right = right && (mebibytes == 0 || read_back(static_cast<std::size_t>(mebibytes) << 20));
  std::puts(right ? "PASS" : "FAIL wrong data came back");
  return !right;
}
