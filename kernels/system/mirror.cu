// common/mirror/twin.h for a GPU. A block of 256 threads handles a page, 16 bytes to a thread.
#include "common/mirror/page_change.h"

using dscuda::mirror::kMaxChanges;
using dscuda::mirror::kPageBytes;
using dscuda::mirror::PageChange;

namespace {

union Group {
  uint4 whole;
  unsigned char bytes[16];
};

// Reads each byte once, since the program's kernels may be writing.
__device__ Group load(const unsigned char* base, std::uint64_t at, std::uint64_t end) {
  Group group{};
  if (at + 16 <= end && reinterpret_cast<std::uintptr_t>(base) % 16 == 0) {
    group.whole = __ldcv(reinterpret_cast<const uint4*>(base + at));
    return group;
  }
#pragma unroll
  for (unsigned i = 0; i < 16; ++i) {
    if (at + i < end) group.bytes[i] = __ldcv(base + at + i);
  }
  return group;
}

__device__ void store(unsigned char* base, std::uint64_t at, std::uint64_t end, Group group, unsigned mask) {
#pragma unroll
  for (unsigned i = 0; i < 16; ++i) {
    if ((mask >> i & 1) != 0 && at + i < end) base[at + i] = group.bytes[i];
  }
}

}  // namespace

// Appends to `changes` while there is room. `count` may end past kMaxChanges.
extern "C" __global__ void collect_changes(std::uint64_t id, const unsigned char* memory, unsigned char* twin,
                                           std::uint64_t bytes, PageChange* changes, unsigned* count) {
  __shared__ unsigned slot;
  for (std::uint64_t page = blockIdx.x * kPageBytes; page < bytes; page += gridDim.x * kPageBytes) {
    const std::uint64_t at = page + threadIdx.x * 16;
    const Group now = load(memory, at, bytes);
    const Group before = load(twin, at, bytes);
    unsigned mask = 0;
#pragma unroll
    for (unsigned i = 0; i < 16; ++i) mask |= static_cast<unsigned>(now.bytes[i] != before.bytes[i]) << i;
    if (__syncthreads_or(static_cast<int>(mask)) == 0) continue;
    if (threadIdx.x == 0) slot = atomicAdd(count, 1U);
    __syncthreads();
    if (slot >= kMaxChanges) return;

    PageChange& change = changes[slot];
    if (threadIdx.x == 0) {
      change.mirror = id;
      change.offset = page;
    }
    change.mask[threadIdx.x] = mask;
    reinterpret_cast<uint4*>(change.data)[threadIdx.x] = now.whole;
    store(twin, at, bytes, now, mask);
  }
}

extern "C" __global__ void merge_changes(unsigned char* memory, unsigned char* twin, std::uint64_t bytes,
                                         const PageChange* changes) {
  const PageChange& change = changes[blockIdx.x];
  const std::uint64_t at = change.offset + threadIdx.x * 16;
  const unsigned mask = change.mask[threadIdx.x];
  Group group{};
  group.whole = reinterpret_cast<const uint4*>(change.data)[threadIdx.x];
  store(memory, at, bytes, group, mask);
  store(twin, at, bytes, group, mask);
}
