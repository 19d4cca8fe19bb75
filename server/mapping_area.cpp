#include "server/mapping_area.h"

#include <sodium.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdint>

namespace dscuda::server {
namespace {

// Even with 32 bits of randomness, x86-64 Linux starts a program's heap below 0x6600'0000'0000, and its
// mappings grow down from above 0x6fff'0000'0000. The windows of 64 virtual GPUs end at 0x6000'0000'0000.
constexpr std::uintptr_t kLowestStart = 0x6700'0000'0000;
constexpr std::uintptr_t kHighestStart = 0x6e00'0000'0000;

bool has_addresses_to_spare() {
#ifdef __SANITIZE_THREAD__  // It allows no mapping there.
  return false;
#else
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
#endif
}

// Linux fills the highest gap that is large enough.
bool take_gap_above(std::uintptr_t floor, std::size_t bytes) {
  void* gap = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (gap == MAP_FAILED) return false;
  if (reinterpret_cast<std::uintptr_t>(gap) >= floor) return true;
  munmap(gap, bytes);
  return false;
}

}  // namespace

void leave_usual_mapping_area() {
  if (!has_addresses_to_spare()) return;
  const std::size_t page = sysconf(_SC_PAGESIZE);
  // At random, since a job that moves must be able to tell its old server's variables from the new one's.
  const std::uintptr_t start =
      kLowestStart + page * randombytes_uniform((kHighestStart - kLowestStart) / page);
  for (std::size_t bytes = std::size_t{1} << 44; bytes >= page;) {
    if (!take_gap_above(start, bytes)) bytes /= 2;
  }
}

}  // namespace dscuda::server
