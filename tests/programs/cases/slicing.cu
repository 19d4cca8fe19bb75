// Kernels that would show a fault in the slicing pass.
#include <cooperative_groups.h>

#include "tests/programs/cases/runtime_cases.h"

// Differs for each block, and for each shape of grid.
__host__ __device__ unsigned mark(uint3 block, dim3 grid) {
  return 1 + block.x + 32 * (block.y + 32 * (block.z + 32 * (grid.x + 32 * (grid.y + 32 * grid.z))));
}

__device__ __forceinline__ void leave_mark(unsigned* marks) {
  if (threadIdx.x == 0)
    marks[(blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x] += mark(blockIdx, gridDim);
}

const dim3 kGrid(5, 3, 4);

unsigned* no_marks(dim3 grid = kGrid) { return upload(std::vector<unsigned>(grid.x * grid.y * grid.z)); }

void require_marks(const unsigned* marks, dim3 grid = kGrid, unsigned times = 1) {
  OK(cudaDeviceSynchronize());
  const std::vector<unsigned> got = download(marks, grid.x * grid.y * grid.z);
  for (unsigned i = 0; i < got.size(); ++i) {
    REQUIRE(got[i] == times * mark({i % grid.x, i / grid.x % grid.y, i / grid.x / grid.y}, grid));
  }
}

__global__ void plain(unsigned* marks) { leave_mark(marks); }

CASE(every_block_runs_once_in_any_shape) {
  for (const dim3 grid : {dim3(1), dim3(31), dim3(1, 17), dim3(1, 1, 9), dim3(2, 1, 7), dim3(7, 11, 13)}) {
    unsigned* marks = no_marks(grid);
    plain<<<grid, 2>>>(marks);
    require_marks(marks, grid);
  }
}

__device__ __attribute__((noinline)) void inner(unsigned* marks) { leave_mark(marks); }

__device__ __attribute__((noinline)) unsigned recursive(unsigned depth) {
  return depth < 2 ? depth : recursive(depth - 1) * 3 + recursive(depth - 2);
}

__device__ __attribute__((noinline)) void outer(unsigned* marks, unsigned depth) {
  if (recursive(depth) == 10) inner(marks);
}

__global__ void calls(unsigned* marks, unsigned depth) { outer(marks, depth); }

CASE(called_functions_see_the_grid) {
  unsigned* marks = no_marks();
  calls<<<kGrid, 33>>>(marks, 3);
  require_marks(marks);
}

__device__ __attribute__((noinline)) unsigned descend(unsigned* marks, unsigned depth) {
  if (depth == 0) inner(marks);
  return depth < 2 ? depth : descend(marks, depth - 1) * 3 + descend(marks, depth - 2);
}

__global__ void recurses(unsigned* marks, unsigned depth) {
  if (descend(marks, depth) != 10) __trap();
}

CASE(a_recursion_sees_the_grid) {
  unsigned* marks = no_marks();
  recurses<<<kGrid, 33>>>(marks, 3);
  require_marks(marks);
}

__global__ void __launch_bounds__(64, 2) fills_shared_memory(unsigned* marks, unsigned last) {
  __shared__ volatile unsigned char all[48 * 1024];
  all[last - threadIdx.x] = 1;
  __syncthreads();
  if (all[last - 63] == 1) inner(marks);
}

CASE(limits_are_the_kernels_own) {
  cudaFuncAttributes attributes;
  OK(cudaFuncGetAttributes(&attributes, fills_shared_memory));
  REQUIRE(attributes.sharedSizeBytes == 48 * 1024 && attributes.maxThreadsPerBlock == 64);
  unsigned* marks = no_marks();
  fills_shared_memory<<<kGrid, 64>>>(marks, 48 * 1024 - 1);
  require_marks(marks);
}

__global__ void uses_dynamic_memory(unsigned* marks, unsigned last) {
  extern __shared__ volatile unsigned char dynamic[];
  dynamic[last] = 1;
  if (dynamic[last] == 1) leave_mark(marks);
}

CASE(settings_apply) {
  constexpr unsigned kBytes = 60 * 1024;
  OK(cudaFuncSetAttribute(uses_dynamic_memory, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes));
  OK(cudaFuncSetCacheConfig(uses_dynamic_memory, cudaFuncCachePreferShared));
  unsigned* marks = no_marks();
  uses_dynamic_memory<<<kGrid, 1, kBytes>>>(marks, kBytes - 1);
  require_marks(marks);
}

template <unsigned kBytes>
struct Ballast {
  unsigned char bytes[kBytes];
};

template <unsigned kBytes>
__global__ void laden(unsigned* marks, const __grid_constant__ Ballast<kBytes> ballast) {
  if (ballast.bytes[kBytes - 1] == 7) leave_mark(marks);
}

template <unsigned kBytes>
void launch_laden() {
  Ballast<kBytes> ballast{};
  ballast.bytes[kBytes - 1] = 7;
  unsigned* marks = no_marks();
  laden<<<kGrid, 1>>>(marks, ballast);
  require_marks(marks);
}

CASE(parameters_up_to_the_limit) {
  launch_laden<1>();
  launch_laden<4096 - 8>();
  launch_laden<32764 - 8>();
}

__device__ unsigned visits;

__global__ void visit() { atomicAdd(&visits, blockIdx.x + 1); }

CASE(launches_of_any_size_share_variables) {
  visit<<<1, 1>>>();
  visit<<<100, 1>>>();
  visit<<<2, 1>>>();
  unsigned total = 0;
  OK(cudaMemcpyFromSymbol(&total, visits, sizeof total));
  REQUIRE(total == 1 + 5050 + 3);
}

CASE(streams_keep_their_grids_apart) {
  const dim3 grids[] = {kGrid, {3, 9}, {2, 2, 8}};
  unsigned* marks[3];
  cudaStream_t streams[3];
  for (int i = 0; i < 3; ++i) marks[i] = no_marks(grids[i]), streams[i] = new_stream(cudaStreamNonBlocking);
  for (int i = 0; i < 12; ++i) calls<<<grids[i % 3], 1, 0, streams[i % 3]>>>(marks[i % 3], 3);
  for (int i = 0; i < 3; ++i) require_marks(marks[i], grids[i], 4);
}

__global__ void waits_for_the_block_before(unsigned* turn) {
  while (atomicCAS(turn, blockIdx.x, blockIdx.x + 1) != blockIdx.x) {
  }
}

CASE(a_block_may_wait_for_earlier_ones) {
  unsigned* turn = zeroed<unsigned>(1);
  waits_for_the_block_before<<<20, 1>>>(turn);
  REQUIRE(fetch(turn) == 20);
}

__global__ void waits_for_all_later_blocks(unsigned* arrived) {
  if (blockIdx.x > 0) {
    atomicAdd(arrived, 1);
    return;
  }
  while (*static_cast<volatile unsigned*>(arrived) < gridDim.x - 1) continue;
  arrived[1] = atomicAdd(arrived, 1);
}

CASE(a_block_may_wait_for_later_ones) {
  const unsigned blocks =
      2 * attribute(cudaDevAttrMultiProcessorCount) * attribute(cudaDevAttrMaxBlocksPerMultiprocessor);
  unsigned* arrived = zeroed<unsigned>(2);
  waits_for_all_later_blocks<<<blocks, 1>>>(arrived);
  REQUIRE(fetch(arrived + 1) == blocks - 1);
}

// Multiplies by compare-and-swap, and the last block to finish hands the product over.
__global__ void multiplies(unsigned* words) {
  unsigned seen = words[0], expected = 0;
  do {
    expected = seen;
    seen = atomicCAS(words, expected, expected * (2 * blockIdx.x + 1));
  } while (seen != expected);
  __threadfence();
  if (atomicAdd(words + 1, 1) == gridDim.x - 1) words[2] = *static_cast<volatile unsigned*>(words);
}

CASE(blocks_may_meet_without_waiting) {
  unsigned* words = upload(std::vector<unsigned>{1, 0, 0});
  multiplies<<<8, 1>>>(words);
  REQUIRE(fetch(words + 2) == 3 * 5 * 7 * 9 * 11 * 13 * 15);
}

__global__ void meets_all_blocks(unsigned* marks) {
  cooperative_groups::this_grid().sync();
  inner(marks);
}

__global__ void reads_the_grid_id(unsigned* marks, unsigned long long* first) {
  unsigned long long id;
  asm volatile("mov.u64 %0, %%gridid;" : "=l"(id));
  const unsigned long long known = atomicCAS(first, 0, id + 1);
  if (known == 0 || known == id + 1) inner(marks);
  // Replicas number their grids differently, so the last block leaves no trace of it.
  __threadfence();
  if (atomicAdd(first + 1, 1) == gridDim.x - 1) *first = 0;
}

CASE(whole_launches_call_the_same_functions) {
  const dim3 grid(4);
  unsigned* marks = no_marks(grid);
  void* arguments[] = {&marks};
  OK(cudaLaunchCooperativeKernel(meets_all_blocks, grid, 1, arguments));

  reads_the_grid_id<<<grid, 1>>>(marks, zeroed<unsigned long long>(2));

  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < 2; ++i) calls<<<grid, 1, 0, stream>>>(marks, 3);
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  for (int i = 0; i < 2; ++i) OK(cudaGraphLaunch(executable, stream));
  require_marks(marks, grid, 6);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
