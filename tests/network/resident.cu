// A job that runs until it is told to stop, so that no test depends on its speed. Each step is checked
// against the host, and at the end so is the rest of its memory.
// usage: resident FOLDER BALLAST_MIB [DEVICE]
// The file FOLDER/stop ends it, FOLDER/churn makes it overwrite half of its ballast, and FOLDER/linger asks
// for one kernel that takes seconds.
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "../programs/acceptance/check.h"

// Status 3 is an error that was reported, and status 1 a wrong result.
#define CUDA(call)                                                \
  if (const cudaError_t status = (call); status != cudaSuccess) { \
    std::printf("%s\n", cudaGetErrorName(status));                \
    std::exit(3);                                                 \
  }

constexpr unsigned kCells = 256, kTableWords = 1 << 10;
constexpr unsigned long long kLingerNanoseconds = 3'000'000'000;

__device__ unsigned tick;
__device__ unsigned table[kTableWords];

__global__ void advance(unsigned* cells, unsigned* ballast, unsigned words) {
  const unsigned i = threadIdx.x, step = tick;
  __syncthreads();
  cells[i] = cells[i] * 1664525 + table[(step * kCells + i) % kTableWords];
  if (i > 0) return;
  ballast[step * 100003 % words] += cells[0];
  ++tick;
}

__device__ unsigned long long nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void linger(unsigned long long time) {
  for (const auto start = nanoseconds(); nanoseconds() - start < time;) __nanosleep(1000000);
}

std::vector<unsigned> noise(size_t words) {
  std::vector<unsigned> values(words);
  for (size_t i = 0; i < words; ++i) values[i] = (i + words) * 2654435761U ^ i >> 5;
  return values;
}

unsigned* upload(const std::vector<unsigned>& values) {
  unsigned* device = nullptr;
  CUDA(cudaMalloc(&device, values.size() * sizeof(unsigned)));
  CUDA(cudaMemcpy(device, values.data(), values.size() * sizeof(unsigned), cudaMemcpyHostToDevice));
  return device;
}

void verify(const unsigned* device, const std::vector<unsigned>& expected) {
  std::vector<unsigned> got(expected.size());
  CUDA(cudaMemcpy(got.data(), device, got.size() * sizeof(unsigned), cudaMemcpyDeviceToHost));
  REQUIRE(got == expected);
}

int main(int argc, char** argv) {
  REQUIRE(argc > 2);
  const std::string folder = argv[1];
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  int devices = 0;
  CUDA(cudaGetDeviceCount(&devices));
  std::printf("%d devices\n", devices);
  CUDA(cudaSetDevice(argc > 3 ? std::atoi(argv[3]) : 0));

  const std::vector<unsigned> host_table = noise(kTableWords);
  CUDA(cudaMemcpyToSymbol(table, host_table.data(), kTableWords * sizeof(unsigned)));
  std::vector<unsigned> cells = noise(kCells), ballast = noise((std::atoi(argv[2]) << 18) + 1);
  unsigned* device_cells = upload(cells);
  unsigned* device_ballast = upload(ballast);
  linger<<<1, 1>>>(0);  // A kernel's first use during a move would add a round of copying.

  for (unsigned step = 0; access((folder + "/stop").c_str(), F_OK) != 0; ++step) {
    if (unlink((folder + "/churn").c_str()) == 0) {
      const size_t half = ballast.size() / 2;
      CUDA(cudaMemcpy(device_ballast, device_ballast + half, half * sizeof(unsigned),
                      cudaMemcpyDeviceToDevice));
      CUDA(cudaDeviceSynchronize());
      std::copy_n(ballast.begin() + half, half, ballast.begin());
      std::puts("churning done");
    }
    if (unlink((folder + "/linger").c_str()) == 0) {
      linger<<<1, 1>>>(kLingerNanoseconds);
      std::puts("lingering");
    }
    advance<<<1, kCells>>>(device_cells, device_ballast, ballast.size());
    for (unsigned i = 0; i < kCells; ++i) {
      cells[i] = cells[i] * 1664525 + host_table[(step * kCells + i) % kTableWords];
    }
    ballast[step * 100003 % ballast.size()] += cells[0];
    verify(device_cells, cells);
    std::printf("step %u\n", step);
    usleep(10000);
  }
  verify(device_ballast, ballast);
  std::puts("PASS resident");
}
