// Keeping two copies of memory alike by page changes.
#include "common/mirror/twin.h"

#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <vector>

namespace dscuda::mirror {
namespace {

// A guard follows the region, to show a write past its end.
struct Side {
  explicit Side(std::size_t size) : bytes(size), memory(size + kPageBytes), twin(size + kPageBytes) {}

  Twinned region() { return {7, memory.data(), twin.data(), bytes}; }

  std::vector<PageChange> take_changes() {
    std::vector<PageChange> changes;
    for (std::size_t at = 0; at < bytes; at += kPageBytes) {
      if (page_differs(region(), at)) take_change(region(), at, changes.emplace_back());
    }
    return changes;
  }

  std::size_t bytes;
  std::vector<std::byte> memory, twin;
};

TEST(Twin, ChangeNamesItsPageAndBytes) {
  Side side(3 * kPageBytes);
  side.memory[kPageBytes + 17] = std::byte{9};
  const std::vector<PageChange> changes = side.take_changes();
  ASSERT_EQ(changes.size(), 1);
  EXPECT_EQ(changes[0].mirror, 7);
  EXPECT_EQ(changes[0].offset, kPageBytes);
  EXPECT_EQ(changes[0].data[17], 9);
  for (std::size_t i = 0; i < std::size(changes[0].mask); ++i) EXPECT_EQ(changes[0].mask[i], i == 1 ? 2 : 0);
  EXPECT_TRUE(side.take_changes().empty());
}

TEST(Twin, NothingIsWrittenPastTheEnd) {
  PageChange change;
  std::memset(&change, 0xff, sizeof change);
  for (const std::uint64_t offset :
       {std::uint64_t{0}, std::uint64_t{21}, std::uint64_t{kPageBytes}, UINT64_MAX}) {
    Side side(21);
    change.offset = offset;
    apply_change(side.region(), change);
    for (std::size_t i = 0; i < side.memory.size(); ++i) {
      ASSERT_EQ(side.memory[i] != std::byte{}, offset == 0 && i < 21) << offset << " " << i;
    }
    EXPECT_EQ(side.memory, side.twin);
  }
}

TEST(Twin, WritesToDifferentBytesAllSurviveCrossingChanges) {
  std::mt19937_64 random(3);
  for (int trial = 0; trial < 40; ++trial) {
    const std::size_t bytes = 1 + random() % (3 * kPageBytes);
    Side sides[] = {Side(bytes), Side(bytes)};
    std::vector<std::byte> expected = sides[0].memory;
    for (int round = 0; round < 4; ++round) {
      for (std::size_t at = 0; at < bytes;) {
        const std::size_t writer = random() % 3, end = std::min(bytes, at + 1 + random() % 40);
        for (; at < end; ++at) {
          if (writer < 2) sides[writer].memory[at] = expected[at] = static_cast<std::byte>(random());
        }
      }
      const std::vector<PageChange> changes[] = {sides[0].take_changes(), sides[1].take_changes()};
      for (const int to : {0, 1}) {
        for (const PageChange& change : changes[1 - to]) apply_change(sides[to].region(), change);
        ASSERT_EQ(sides[to].memory, expected) << "trial " << trial;
        ASSERT_EQ(sides[to].twin, expected) << "trial " << trial;
      }
    }
  }
}

}  // namespace
}  // namespace dscuda::mirror
