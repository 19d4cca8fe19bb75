// Ordinary CUDA C++.
#include <cassert>
#include <cstdio>

#include "tests/emulated/kernels/arithmetic.h"

#define KERNEL extern "C" __global__ void

__device__ unsigned global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL exact(const std::uint64_t* in, std::uint64_t* out) {
  const unsigned i = global_index();
  exact_results(in[2 * i], in[2 * i + 1], out + i * kExactResults);
}

KERNEL close_to(const double* in, double* out) {
  close_results(in[global_index()], out + global_index() * kCloseResults);
}

struct Shape {
  __device__ virtual ~Shape() {}
  __device__ virtual int area(int side) const = 0;
};
struct Square : Shape {
  __device__ int area(int side) const override { return side * side; }
};
struct Strip : Shape {
  int width = 3;
  __device__ int area(int side) const override { return side * width; }
};

__device__ int twice(int x) { return 2 * x; }
__device__ int negated(int x) { return -x; }
__device__ int (*operations[])(int) = {twice, negated};
__device__ int offsets[] = {10, 20, 30};
__device__ int* chosen_offset = &offsets[1];
__constant__ int scale = 1;
__managed__ int calls = 5;

KERNEL indirect(int* out) {
  const int i = global_index();
  Shape* shape = i % 3 ? static_cast<Shape*>(new Square) : new Strip;
  out[i] = operations[i % 2](shape->area(i)) * scale + *chosen_offset;
  delete shape;
  atomicAdd(&calls, 1);
}

KERNEL reverse(int* values) {
  extern __shared__ int staged[];
  __shared__ int first;
  if (threadIdx.x == 0) first = values[global_index()];
  staged[threadIdx.x] = values[global_index()];
  const int odd = __syncthreads_count(threadIdx.x % 2);
  values[global_index()] = staged[blockDim.x - 1 - threadIdx.x] - first + odd;
}

// Both sides of a branch meet in one exchange, then each in its own.
KERNEL diverge(unsigned* out) {
  const unsigned lane = threadIdx.x;
  out += 4 * lane;
  if (lane % 2) {
    out[0] = __shfl_xor_sync(~0U, lane * 10, 1);
    out[1] = __ballot_sync(0xaaaaaaaa, lane < 8);
  } else {
    out[1] = __match_any_sync(0x55555555, lane / 8);
    out[0] = __shfl_xor_sync(~0U, lane * 100, 1);
  }
  __syncwarp();
  out[2] = __shfl_up_sync(~0U, lane, 1, 8);
  if (lane >= 20) return;
  out[3] = __activemask();
}

KERNEL take_turns(int* lock, volatile int* count) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  *count = *count + 1;
  __threadfence();
  atomicExch(lock, 0);
}

// Each block waits for its neighbour in the given direction.
KERNEL chain(volatile int* sums, int direction) {
  const unsigned neighbour = blockIdx.x + direction;
  int seen = 0;
  while (neighbour < gridDim.x && (seen = sums[neighbour]) == 0) {
  }
  __syncthreads();
  if (threadIdx.x == 0) sums[blockIdx.x] = seen + 1;
}

KERNEL tally(unsigned* wrapped, int* lowest, double* sum, __half2* halves) {
  atomicInc(wrapped, 99);
  atomicMin(lowest, -static_cast<int>(global_index()));
  atomicAdd(sum, 0.5);
  atomicAdd(halves, __floats2half2_rn(1, 2));
}

KERNEL greet() { printf("%d|%5.2f|%-4s|%c|%llx|%*d|%.2s|%%\n", -7, 2.5, "ab", 'z', 1ULL << 40, 3, 9, "xyz"); }

KERNEL insist(int value) { assert(value > 0); }

KERNEL fetch(cudaTextureObject_t texture, int* out) {
  out[threadIdx.x] = tex1Dfetch<short>(texture, int(threadIdx.x) - 1);
}

KERNEL sample(cudaTextureObject_t texture, float x, float y, float* out) {
  *out = tex2D<float>(texture, x, y);
}

KERNEL paint(cudaSurfaceObject_t surface) {
  const int x = threadIdx.x % 2 * sizeof(float), y = threadIdx.x / 2;
  surf2Dwrite(surf2Dread<float>(surface, x, y, cudaBoundaryModeClamp) + 10, surface, x, y,
              cudaBoundaryModeZero);
}
