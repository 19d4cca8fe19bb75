// The unused parts of an address range.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

namespace dscuda::client {

class FreeRanges {
 public:
  struct Range {
    std::uint64_t start;
    std::uint64_t bytes;
  };

  // Neighbours join, but never across a multiple of `boundary`.
  explicit FreeRanges(std::uint64_t boundary) : boundary_(boundary) {}

  // From the smallest range that fits.
  std::optional<std::uint64_t> take(std::uint64_t bytes, std::uint64_t alignment = 1);
  bool take_at(std::uint64_t start, std::uint64_t bytes);

  // Gives the whole free range that this is now a part of.
  Range give(std::uint64_t start, std::uint64_t bytes);

 private:
  void insert(std::uint64_t start, std::uint64_t bytes);
  void erase(Range range);

  std::uint64_t boundary_;
  std::map<std::uint64_t, std::uint64_t> by_start_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> by_size_;
};

}  // namespace dscuda::client
