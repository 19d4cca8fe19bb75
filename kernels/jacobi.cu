// Relaxes Laplace's equation on a square plate with one hot edge. The CPU does the same additions in
// the same order, so the two must agree exactly.
#include <algorithm>
#include <utility>

#include "kernels/workload.h"

using namespace dscuda;

constexpr int kTile = 16;

__host__ __device__ inline float mean_of_neighbours(const float* plate, int cell, int side) {
  return 0.25f * ((plate[cell - 1] + plate[cell + 1]) + (plate[cell - side] + plate[cell + side]));
}

__global__ void relax(const float* from, float* to, int side) {
  const int x = blockIdx.x * kTile + threadIdx.x, y = blockIdx.y * kTile + threadIdx.y;
  if (x > 0 && y > 0 && x < side - 1 && y < side - 1)
    to[y * side + x] = mean_of_neighbours(from, y * side + x, side);
}

static std::vector<float> relax_on_cpu(std::vector<float> plate, int side, int sweeps) {
  std::vector<float> next = plate;
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    for (int y = 1; y < side - 1; ++y)
      for (int x = 1; x < side - 1; ++x)
        next[y * side + x] = mean_of_neighbours(plate.data(), y * side + x, side);
    plate.swap(next);
  }
  return plate;
}

int main(int argc, char** argv) {
  int side = 70, sweeps = 50;
  parse_sizes(
      argc, argv,
      {{"SIDE", "cells along an edge", &side, 3, 16384}, {"SWEEPS", "iterations", &sweeps, 1, 10000000}});

  std::vector<float> start(side * side);
  for (int cell = 0; cell < side * side; ++cell) start[cell] = 20 + cell % 7;
  std::fill_n(start.begin(), side, 100.0f);

  const DeviceArray<float> first(start), second(start);
  const DeviceArray<float>*from = &first, *to = &second;
  const unsigned tiles = blocks_for(side, kTile);
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    relax<<<dim3(tiles, tiles), dim3(kTile, kTile)>>>(from->data(), to->data(), side);
    std::swap(from, to);
  }
  CUDA_CHECK(cudaGetLastError());

  const std::vector<float> expected = relax_on_cpu(start, side, sweeps), got = from->read();
  for (int cell = 0; cell < side * side; ++cell) {
    if (got[cell] == expected[cell]) continue;
    std::printf("FAIL cell (%d, %d) is %.9g; the CPU has %.9g\n", cell % side, cell / side, got[cell],
                expected[cell]);
    return 1;
  }
  std::printf("PASS Jacobi on side %d after %d sweeps\n", side, sweeps);
}
