// Digests (common/digest/digest.h) and the other work on a job's state that is done where it lies.
#include "kernels/system/state.h"

using dscuda::digest::of_word;
using dscuda::system_kernels::DigestTask;
using dscuda::system_kernels::Interval;
using dscuda::system_kernels::interval_of;
using dscuda::system_kernels::kThreads;
using std::uint64_t;

namespace {

// The sum is thread 0's result.
__device__ uint64_t block_sum(uint64_t value) {
  __shared__ uint64_t warps[kThreads / 32];
  for (unsigned distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(~0U, value, distance);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (unsigned warp = 1; warp < blockDim.x / 32; ++warp) value += warps[warp];
  }
  return value;
}

// Words `first`, `first + step` and so on. Every aligned word that is read holds a byte of the range.
__device__ uint64_t digest_share(uint64_t address, uint64_t bytes, uint64_t first, uint64_t step) {
  const auto* aligned = reinterpret_cast<const uint64_t*>(address / 8 * 8);
  const unsigned shift = address % 8 * 8;
  const uint64_t words = bytes / 8;
  uint64_t sum = 0;
  uint64_t i = first;
  if (shift == 0) {
    for (; i + 3 * step < words; i += 4 * step) {  // Four loads in flight keep the memory busy.
      const uint64_t a = aligned[i], b = aligned[i + step], c = aligned[i + 2 * step],
                     d = aligned[i + 3 * step];
      sum += of_word(a, i) + of_word(b, i + step) + of_word(c, i + 2 * step) + of_word(d, i + 3 * step);
    }
  }
#pragma unroll 1
  for (; i < words; i += step) {
    sum += of_word(shift == 0 ? aligned[i] : aligned[i] >> shift | aligned[i + 1] << (64 - shift), i);
  }
  if (first != 0) return sum;
  const auto* tail = reinterpret_cast<const unsigned char*>(address + words * 8);
  uint64_t last = 0;
#pragma unroll 1
  for (unsigned k = 0; k < bytes % 8; ++k) last |= uint64_t{tail[k]} << 8 * k;
  return sum + of_word(last, words);
}

__device__ uint64_t thread_in_grid() { return uint64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ uint64_t threads_in_grid() { return uint64_t{gridDim.x} * blockDim.x; }

}  // namespace

// The digest is the sum of the blocks' parts.
extern "C" __global__ void digest_row(uint64_t address, uint64_t bytes, uint64_t* parts) {
  const uint64_t sum = block_sum(digest_share(address, bytes, thread_in_grid(), threads_in_grid()));
  if (threadIdx.x == 0) parts[blockIdx.x] = sum;
}

// A block for each task. The tasks are in host memory, so one thread fetches for all.
extern "C" __global__ void digest_each(DigestTask* tasks) {
  __shared__ uint64_t address, bytes;
  if (threadIdx.x == 0) {
    address = tasks[blockIdx.x].address;
    bytes = tasks[blockIdx.x].bytes;
  }
  __syncthreads();
  const uint64_t sum = block_sum(digest_share(address, bytes, threadIdx.x, blockDim.x));
  if (threadIdx.x == 0) tasks[blockIdx.x].digest = sum;
}

// A block for each task, whose address is aligned. If one of its words lies in an interval, the result is set
// to interval_of that word. Nearly all words are outside `hull`, and cost no more than a digest's.
extern "C" __global__ void find_word(DigestTask* tasks, Interval hull, const Interval* intervals,
                                     uint64_t count) {
  __shared__ uint64_t address, bytes;
  if (threadIdx.x == 0) {
    address = tasks[blockIdx.x].address;
    bytes = tasks[blockIdx.x].bytes;
  }
  __syncthreads();
  const auto* words = reinterpret_cast<const uint64_t*>(address);
  const uint64_t end = bytes / 8, step = blockDim.x;
  uint64_t found = 0;
  const auto look = [&](uint64_t word) {
    if (word - hull.first <= hull.last - hull.first && found == 0)
      found = interval_of(word, intervals, count);
  };
  uint64_t i = threadIdx.x;
  for (; i + 3 * step < end; i += 4 * step) {
    const uint64_t a = words[i], b = words[i + step], c = words[i + 2 * step], d = words[i + 3 * step];
    look(a);
    look(b);
    look(c);
    look(d);
  }
#pragma unroll 1
  for (; i < end; i += step) look(words[i]);
  if (found != 0) tasks[blockIdx.x].digest = found;
}

extern "C" __global__ void exclusive_or(uint64_t* target, const uint64_t* mask, uint64_t words) {
#pragma unroll 1
  for (uint64_t i = thread_in_grid(); i < words; i += threads_in_grid()) target[i] ^= mask[i];
}

// Each thread's value goes through device memory to another thread, which adds it to `result`.
extern "C" __global__ void self_test(unsigned rounds, volatile uint64_t* scratch,
                                     unsigned long long* result) {
  scratch[thread_in_grid()] = dscuda::system_kernels::exercise(thread_in_grid(), rounds);
  __syncthreads();
  const uint64_t other = thread_in_grid() ^ (blockDim.x - 1);
  const uint64_t sum = block_sum(of_word(scratch[other], other));
  if (threadIdx.x == 0) atomicAdd(result, sum);
}
