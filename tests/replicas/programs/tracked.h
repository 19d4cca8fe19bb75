// Words on the device, beside what they should be.
#pragma once

#include <numeric>

#include "tests/replicas/programs/verdict.h"

static __global__ void stir(unsigned* words, unsigned count, unsigned salt) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) words[i] = stirred(words[i], salt + i);
}

struct Tracked {
  explicit Tracked(size_t count) : expected(count) {
    std::iota(expected.begin(), expected.end(), 1);
    CHECK(cudaMalloc(&device, bytes()));
    CHECK(cudaMemcpy(device, expected.data(), bytes(), cudaMemcpyHostToDevice));
  }

  size_t bytes() const { return expected.size() * sizeof(unsigned); }
  unsigned blocks() const { return (expected.size() + 127) / 128; }

  void step(unsigned salt) {
    stir<<<blocks(), 128>>>(device, expected.size(), salt);
    CHECK(cudaGetLastError());
    for (unsigned i = 0; i < expected.size(); ++i) expected[i] = stirred(expected[i], salt + i);
  }

  void verify(const char* what = "a read-back") const { compare_device(what, device, expected); }

  unsigned* device = nullptr;
  Words expected;
};
