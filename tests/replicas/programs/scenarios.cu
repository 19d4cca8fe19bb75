// Jobs that each put one demand on replicas. All of them pass on a local GPU.
// usage: scenarios NAME STEPS
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <map>
#include <string>

#include "tests/replicas/programs/tracked.h"

__global__ void store_time(unsigned* out) {
  unsigned long long nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  *out = nanoseconds + 31 * clock64();
}

__global__ void sum_in_any_order(float* sum) {
  atomicAdd(sum, 1.0f / (1 + (blockIdx.x * blockDim.x + threadIdx.x) % 977));
}

__global__ void announce(unsigned step) { printf("device %u\n", step); }

__global__ void absorb(unsigned* words, const unsigned* from, unsigned stride) {
  words[threadIdx.x] = stirred(words[threadIdx.x], from[threadIdx.x * stride]);
}

__global__ void stir_through(unsigned* const* pointers, unsigned salt) {
  *pointers[threadIdx.x] = stirred(*pointers[threadIdx.x], salt);
}

namespace {

void steps(unsigned count) {
  Tracked state(1000);
  for (unsigned step = 0; step < count; ++step) {
    state.step(step);
    state.verify();
  }
}

// Nearly all of the memory is read only at the end, long after any damage to it.
void latent(unsigned count) {
  const Tracked dormant(1 << 16);
  Tracked busy(1);
  for (unsigned step = 0; step < count; ++step) {
    busy.step(step);
    busy.verify();
    usleep(2000);
  }
  dormant.verify("the dormant memory");
}

// Most of the memory holds pointers, so damage to it tends to crash the next kernel.
void pointers(unsigned count) {
  Tracked state(64);
  std::vector<unsigned*> addresses(state.expected.size());
  std::iota(addresses.begin(), addresses.end(), state.device);
  const size_t bytes = addresses.size() * sizeof(void*);
  unsigned** table;
  CHECK(cudaMalloc(&table, bytes));
  CHECK(cudaMemcpy(table, addresses.data(), bytes, cudaMemcpyHostToDevice));
  for (unsigned step = 0; step < count; ++step) {
    stir_through<<<1, addresses.size()>>>(table, step);
    for (unsigned& word : state.expected) word = stirred(word, step);
    state.verify();
  }
}

// Whatever time the program is told, the device must go on from that one.
void timer(unsigned count) {
  Tracked state(1000), time(1);
  for (unsigned step = 0; step < count; ++step) {
    state.step(step);
    store_time<<<1, 1>>>(time.device);
    CHECK(cudaMemcpy(time.expected.data(), time.device, time.bytes(), cudaMemcpyDeviceToHost));
    time.step(step);
    time.verify("what was computed from the time");
    state.verify();
  }
}

void float_atomics(unsigned count) {
  constexpr unsigned kBlocks = 256, kThreads = 128;
  double exact = 0;
  for (unsigned i = 0; i < kBlocks * kThreads; ++i) exact += 1.0 / (1 + i % 977);
  float* sum;
  CHECK(cudaMalloc(&sum, sizeof *sum));
  for (unsigned step = 0; step < count; ++step) {
    CHECK(cudaMemset(sum, 0, sizeof *sum));
    sum_in_any_order<<<kBlocks, kThreads>>>(sum);
    float first, second;
    CHECK(cudaMemcpy(&first, sum, sizeof first, cudaMemcpyDeviceToHost));
    CHECK(cudaMemcpy(&second, sum, sizeof second, cudaMemcpyDeviceToHost));
    compare("the second reading of the sum", &second, &first, sizeof first);
    const bool close = std::abs(first - exact) < 1e-3 * exact, wanted = true;
    compare("the sum", &close, &wanted, sizeof close);
  }
}

void effects(unsigned count) {
  Tracked state(1000);
  for (unsigned step = 0; step < count; ++step) {
    state.step(step);
    announce<<<1, 1>>>(step);
    CHECK(cudaLaunchHostFunc(
        nullptr, [](void* at) { std::printf("host %u\n", *static_cast<unsigned*>(at)); }, &step));
    CHECK(cudaDeviceSynchronize());
    state.verify();
  }
}

// Every upload comes from one host buffer, which is overwritten as soon as CUDA allows.
void upload_from(unsigned* host, size_t words, unsigned count) {
  constexpr unsigned kSamples = 64;
  Tracked state(kSamples);
  const unsigned stride = words / kSamples;
  unsigned* inbox;
  CHECK(cudaMalloc(&inbox, words * sizeof *inbox));
  for (unsigned step = 0; step < count; ++step) {
    std::iota(host, host + words, step * 7919);
    for (size_t i = 0; i < kSamples; ++i) state.expected[i] = stirred(state.expected[i], host[i * stride]);
    CHECK(cudaMemcpyAsync(inbox, host, words * sizeof *inbox, cudaMemcpyHostToDevice));
    CHECK(cudaStreamSynchronize(nullptr));
    std::fill_n(host, words, 0xdeadbeef);
    absorb<<<1, kSamples>>>(state.device, inbox, stride);
    if (step % 4 != 3) continue;
    state.verify();
    Words last(words);
    std::iota(last.begin(), last.end(), step * 7919);
    compare_device("the last upload", inbox, last);
  }
}

void reuse_pageable(unsigned count) { upload_from(Words(4096).data(), 4096, count); }

void reuse_pinned(unsigned count) {
  unsigned* host;
  CHECK(cudaMallocHost(&host, 4096 * sizeof *host));
  upload_from(host, 4096, count);
}

void large_uploads(unsigned count) { upload_from(Words(1 << 19).data(), 1 << 19, count); }

// To this process the disk is full once a file has 1 MiB.
void large_uploads_on_a_small_disk(unsigned count) {
  const rlimit limit{1 << 20, 1 << 20};
  std::signal(SIGXFSZ, SIG_IGN);
  if (setrlimit(RLIMIT_FSIZE, &limit) != 0) std::abort();
  large_uploads(count);
}

// Each allocation reuses addresses that the one before left full of ones.
void fresh_memory(unsigned count) {
  for (unsigned round = 0; round < count; ++round) {
    for (const std::size_t bytes : {std::size_t{1000}, std::size_t{3} << 20}) {
      std::vector<char> seen(bytes, 1);
      void* memory = nullptr;
      const bool done = cudaMalloc(&memory, bytes) == cudaSuccess &&
                        cudaMemcpy(seen.data(), memory, bytes, cudaMemcpyDeviceToHost) == cudaSuccess &&
                        cudaMemset(memory, 0xff, bytes) == cudaSuccess && cudaFree(memory) == cudaSuccess;
      if (!done || seen != std::vector<char>(bytes)) std::abort();
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(unsigned)> scenarios = {
      {"steps", steps},
      {"latent", latent},
      {"fresh_memory", fresh_memory},
      {"pointers", pointers},
      {"timer", timer},
      {"float_atomics", float_atomics},
      {"effects", effects},
      {"reuse_pageable", reuse_pageable},
      {"reuse_pinned", reuse_pinned},
      {"large_uploads", large_uploads},
      {"large_uploads_on_a_small_disk", large_uploads_on_a_small_disk}};
  if (argc != 3 || scenarios.count(argv[1]) == 0) {
    std::fputs("usage: scenarios NAME STEPS\n", stderr);
    return 2;
  }
  scenarios.at(argv[1])(std::atoi(argv[2]));
  std::puts("PASS");
}
