// CUB, cooperative groups and libcu++.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/barrier>

namespace cg = cooperative_groups;

// 128 threads sort 512 keys, then sum them.
extern "C" __global__ void sort_and_scan(unsigned* values) {
  unsigned keys[4];
  values += 512 * blockIdx.x + 4 * threadIdx.x;
  for (int i = 0; i < 4; ++i) keys[i] = values[i];
  cub::BlockRadixSort<unsigned, 128, 4>().Sort(keys);
  cub::BlockScan<unsigned, 128>().InclusiveSum(keys, keys);
  for (int i = 0; i < 4; ++i) values[i] = keys[i];
}

extern "C" __global__ void group_sums(int* out) {
  const cg::thread_block block = cg::this_thread_block();
  const int rank = block.thread_rank();
  out[3 * rank] = cg::reduce(cg::tiled_partition<8>(block), rank, cg::plus<int>());
  out[3 * rank + 1] =
      cg::reduce(cg::binary_partition(cg::tiled_partition<32>(block), rank % 2), rank, cg::greater<int>());
  __shared__ cg::block_tile_memory<128> scratch;
  out[3 * rank + 2] =
      cg::reduce(cg::tiled_partition<64>(cg::this_thread_block(scratch)), rank, cg::plus<int>());
}

extern "C" __global__ void rotate(int* values, int steps) {
  const cg::grid_group grid = cg::this_grid();
  for (int step = 0; step < steps; ++step) {
    const int next = values[(grid.thread_rank() + blockDim.x) % grid.size()];
    grid.sync();
    values[grid.thread_rank()] = next;
    grid.sync();
  }
}

extern "C" __global__ void reverse_staged(int* values) {
  using Barrier = cuda::barrier<cuda::thread_scope_block>;
  alignas(16) __shared__ int staged[128];
  alignas(Barrier) __shared__ char room[sizeof(Barrier)];
  Barrier& barrier = *reinterpret_cast<Barrier*>(room);
  const cg::thread_block block = cg::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, blockDim.x);
  block.sync();
  cuda::memcpy_async(block, staged, values, cuda::aligned_size_t<16>(sizeof staged), barrier);
  barrier.arrive_and_wait();
  values[threadIdx.x] = staged[127 - threadIdx.x];
}
