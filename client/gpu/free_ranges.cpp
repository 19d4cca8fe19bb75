#include "client/gpu/free_ranges.h"

#include "common/base/bytes.h"

namespace dscuda::client {

std::optional<std::uint64_t> FreeRanges::take(std::uint64_t bytes, std::uint64_t alignment) {
  for (auto range = by_size_.lower_bound({bytes, 0}); range != by_size_.end(); ++range) {
    if (const std::uint64_t start = round_up(range->second, alignment); take_at(start, bytes)) return start;
  }
  return std::nullopt;
}

bool FreeRanges::take_at(std::uint64_t start, std::uint64_t bytes) {
  auto found = by_start_.upper_bound(start);
  if (found == by_start_.begin()) return false;
  --found;
  const Range range{found->first, found->second};
  if (bytes > range.bytes || start - range.start > range.bytes - bytes) return false;
  erase(range);
  insert(range.start, start - range.start);
  insert(start + bytes, range.start + range.bytes - start - bytes);
  return true;
}

FreeRanges::Range FreeRanges::give(std::uint64_t start, std::uint64_t bytes) {
  const std::uint64_t end = start + bytes;
  if (const auto after = by_start_.find(end); after != by_start_.end() && end % boundary_ != 0) {
    bytes += after->second;
    erase({after->first, after->second});
  }
  if (auto before = by_start_.lower_bound(start); before != by_start_.begin() && start % boundary_ != 0) {
    if (--before; before->first + before->second == start) {
      start = before->first;
      bytes += before->second;
      erase({before->first, before->second});
    }
  }
  insert(start, bytes);
  return {start, bytes};
}

void FreeRanges::insert(std::uint64_t start, std::uint64_t bytes) {
  if (bytes == 0) return;
  by_start_.emplace(start, bytes);
  by_size_.emplace(bytes, start);
}

void FreeRanges::erase(Range range) {
  by_start_.erase(range.start);
  by_size_.erase({range.bytes, range.start});
}

}  // namespace dscuda::client
