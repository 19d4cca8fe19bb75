#include "common/mirror/twin.h"

#include <emmintrin.h>

#include <algorithm>
#include <cstring>

namespace dscuda::mirror {
namespace {

constexpr std::size_t kGroup = 16;

std::size_t bytes_in_page(const Twinned& region, std::size_t offset) {
  return offset < region.bytes ? std::min(kPageBytes, region.bytes - offset) : 0;
}

std::uint16_t differing_bytes(const unsigned char* left, const unsigned char* right) {
  const auto load = [](const unsigned char* p) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(p));
  };
  return ~_mm_movemask_epi8(_mm_cmpeq_epi8(load(left), load(right)));
}

}  // namespace

bool page_differs(const Twinned& region, std::size_t offset) {
  return std::memcmp(region.memory + offset, region.twin + offset, bytes_in_page(region, offset)) != 0;
}

void take_change(const Twinned& region, std::size_t offset, PageChange& change) {
  const std::size_t bytes = bytes_in_page(region, offset);
  unsigned char before[kPageBytes] = {};
  change.mirror = region.id;
  change.offset = offset;
  std::memcpy(change.data, region.memory + offset, bytes);
  std::memset(change.data + bytes, 0, kPageBytes - bytes);
  std::memcpy(before, region.twin + offset, bytes);
  std::memcpy(region.twin + offset, change.data, bytes);
  for (std::size_t i = 0; i < kPageBytes; i += kGroup) {
    change.mask[i / kGroup] = differing_bytes(change.data + i, before + i);
  }
}

void apply_change(const Twinned& region, const PageChange& change) {
  const std::size_t bytes = bytes_in_page(region, change.offset);
  const auto write = [&](std::size_t at, std::size_t count) {
    std::memcpy(region.memory + change.offset + at, change.data + at, count);
    std::memcpy(region.twin + change.offset + at, change.data + at, count);
  };
  for (std::size_t i = 0; i < bytes; i += kGroup) {
    unsigned mask = change.mask[i / kGroup];
    if (bytes - i < kGroup) mask &= (1U << (bytes - i)) - 1;
    if (mask == 0xffff) {
      write(i, kGroup);
      continue;
    }
    for (; mask != 0; mask &= mask - 1) write(i + __builtin_ctz(mask), 1);
  }
}

}  // namespace dscuda::mirror
