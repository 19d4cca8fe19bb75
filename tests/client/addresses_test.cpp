// How the client chooses addresses.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "client/gpu/heap.h"
#include "common/base/cuda_error.h"
#include "common/protocol/addresses.h"

namespace dscuda::client {
namespace {

using protocol::kPageBytes;
using protocol::kWindowBytes;

constexpr std::uint64_t kStart = protocol::gpu_window(0);

TEST(FreeRanges, TakesFromTheSmallestThatFits) {
  FreeRanges ranges(1024);
  ranges.give(0, 100);
  ranges.give(200, 10);
  ranges.give(300, 30);
  EXPECT_EQ(ranges.take(20), 300);
  EXPECT_EQ(ranges.take(101), std::nullopt);
  EXPECT_EQ(ranges.take(10, 64), 320);
}

TEST(FreeRanges, NeighboursJoinExceptAcrossABoundary) {
  FreeRanges ranges(100);
  ranges.give(0, 40);
  ranges.give(60, 40);
  ranges.give(100, 50);
  const FreeRanges::Range joined = ranges.give(40, 20);
  EXPECT_EQ(joined.start, 0);
  EXPECT_EQ(joined.bytes, 100);
  EXPECT_FALSE(ranges.take_at(90, 20));
  EXPECT_FALSE(ranges.take_at(1, UINT64_MAX));
}

TEST(FreeRanges, AgreesWithABitmap) {
  constexpr std::uint64_t kSize = 512, kBoundary = 128;
  std::mt19937_64 random(1);
  FreeRanges ranges(kBoundary);
  for (std::uint64_t at = 0; at < kSize; at += kBoundary) ranges.give(at, kBoundary);
  std::vector<bool> used(kSize);
  std::vector<FreeRanges::Range> taken;
  const auto fits = [&](std::uint64_t start, std::uint64_t bytes) {
    return start % kBoundary + bytes <= kBoundary &&
           std::count(used.begin() + start, used.begin() + start + bytes, true) == 0;
  };
  for (int step = 0; step < 5000; ++step) {
    if (!taken.empty() && random() % 5 < 2) {
      std::swap(taken[random() % taken.size()], taken.back());
      ranges.give(taken.back().start, taken.back().bytes);
      std::fill_n(used.begin() + taken.back().start, taken.back().bytes, false);
      taken.pop_back();
      continue;
    }
    const std::uint64_t bytes = 1 + random() % 60, alignment = 1U << random() % 6;
    bool possible = false;
    for (std::uint64_t at = 0; at < kSize; at += alignment) possible |= fits(at, bytes);
    const auto start = ranges.take(bytes, alignment);
    ASSERT_EQ(start.has_value(), possible) << "step " << step;
    if (!start) continue;
    ASSERT_TRUE(*start % alignment == 0 && fits(*start, bytes)) << "step " << step;
    std::fill_n(used.begin() + *start, bytes, true);
    taken.push_back({*start, bytes});
  }
}

TEST(Window, TakesAHintOnlyIfItIsFreeAndAligned) {
  const auto window = std::make_shared<Window>(kStart);
  const std::uint64_t hint = kStart + 6 * kPageBytes;
  const auto first = window->take(1, 0, hint);
  EXPECT_EQ(first->start, hint);
  EXPECT_EQ(first->bytes, kPageBytes);
  EXPECT_NE(window->take(1, 0, hint)->start, hint);
  EXPECT_EQ(window->take(1, 4 * kPageBytes, hint + kPageBytes)->start % (4 * kPageBytes), 0);
  EXPECT_THROW(window->take(kWindowBytes), CudaError);
  EXPECT_THROW(window->take(UINT64_MAX), CudaError);
}

class HeapTest : public testing::Test {
 protected:
  std::shared_ptr<void> back(const std::shared_ptr<const FreeRanges::Range>& pages) {
    require(!full_, CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_TRUE(mapped_.emplace(pages->start, pages->bytes).second);
    ++mappings_;
    return {this, [this, pages](void*) { mapped_.erase(pages->start); }};
  }

  bool full_ = false;
  int mappings_ = 0;
  std::map<std::uint64_t, std::uint64_t> mapped_;
  std::shared_ptr<Heap> heap_ = std::make_shared<Heap>(std::make_shared<Window>(kStart),
                                                       [this](const auto& pages) { return back(pages); });
};

TEST_F(HeapTest, LoopOfSmallBlocksMapsOnce) {
  for (int i = 0; i < 100; ++i) heap_->allocate(1000);
  EXPECT_EQ(mappings_, 1);
}

TEST_F(HeapTest, FailureToMapLosesNoAddresses) {
  full_ = true;
  EXPECT_THROW(heap_->allocate(kWindowBytes), CudaError);
  full_ = false;
  EXPECT_EQ(heap_->allocate(kWindowBytes)->address, kStart);
  EXPECT_TRUE(mapped_.empty());
}

TEST_F(HeapTest, BackingThatOutlivesItsBlockKeepsItsAddresses) {
  const std::shared_ptr<void> backing = heap_->allocate(kPageBytes)->backing;
  EXPECT_NE(heap_->allocate(kPageBytes)->address, kStart);
}

TEST_F(HeapTest, BlocksAreAlignedApartAndMapped) {
  std::mt19937_64 random(2);
  std::map<std::uint64_t, std::shared_ptr<const Block>> live;
  for (int step = 0; step < 5000; ++step) {
    if (live.size() > random() % 200) {
      live.erase(std::next(live.begin(), random() % live.size()));
      continue;
    }
    const std::uint64_t bytes = 1 + random() % (std::uint64_t{2} << random() % 23);
    const auto block = heap_->allocate(bytes);
    ASSERT_TRUE(block->address % Heap::kAlignment == 0 && block->bytes >= bytes) << "step " << step;
    const auto [at, fresh] = live.emplace(block->address, block);
    ASSERT_TRUE(fresh);
    ASSERT_TRUE(at == live.begin() || std::prev(at)->first + std::prev(at)->second->bytes <= block->address);
    ASSERT_TRUE(std::next(at) == live.end() || block->address + block->bytes <= std::next(at)->first);
    const auto pages = std::prev(mapped_.upper_bound(block->address));
    ASSERT_LE(block->address + block->bytes, pages->first + pages->second);
  }
  live.clear();
  EXPECT_EQ(mapped_.size(), 1);
}

}  // namespace
}  // namespace dscuda::client
