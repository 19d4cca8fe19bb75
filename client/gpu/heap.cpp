#include "client/gpu/heap.h"

#include <algorithm>

#include "common/base/cuda_error.h"
#include "common/protocol/addresses.h"

namespace dscuda::client {

using protocol::kPageBytes;
using protocol::kWindowBytes;

Window::Window(std::uint64_t start) : free_(kWindowBytes) { free_.give(start, kWindowBytes); }

std::shared_ptr<const FreeRanges::Range> Window::take(std::uint64_t bytes, std::uint64_t alignment,
                                                      std::uint64_t hint) {
  require(bytes <= kWindowBytes, CUDA_ERROR_OUT_OF_MEMORY);
  bytes = round_up(bytes, kPageBytes);
  alignment = std::max(alignment, kPageBytes);
  const auto start =
      hint % alignment == 0 && free_.take_at(hint, bytes) ? hint : free_.take(bytes, alignment);
  require(start.has_value(), CUDA_ERROR_OUT_OF_MEMORY);
  return {new FreeRanges::Range{*start, bytes},
          [window = shared_from_this()](const FreeRanges::Range* range) {
            window->free_.give(range->start, range->bytes);
            delete range;
          }};
}

Heap::Heap(std::shared_ptr<Window> window, Back back)
    : window_(std::move(window)), back_(std::move(back)), small_(kPageBytes) {}

std::shared_ptr<const Block> Heap::allocate(std::uint64_t bytes) {
  if (bytes > kPageBytes / 2) return map_pages(bytes);
  bytes = round_up(std::max<std::uint64_t>(bytes, 1), kAlignment);
  auto address = small_.take(bytes);
  if (!address) {
    const auto page = map_pages(kPageBytes);
    shared_pages_.emplace(page->address, page);
    small_.give(page->address + bytes, kPageBytes - bytes);
    address = page->address;
  }
  const Block& page = *shared_pages_.at(*address / kPageBytes * kPageBytes);
  return {new Block{*address, bytes, page.backing}, [heap = shared_from_this()](const Block* block) {
            const Block freed{block->address, block->bytes};
            delete block;
            heap->free_small(freed);
          }};
}

std::shared_ptr<const Block> Heap::map_pages(std::uint64_t bytes) {
  struct Pages {
    std::shared_ptr<const FreeRanges::Range> range;  // First, so that it outlasts the backing.
    Block block;
  };
  const auto range = window_->take(bytes);
  const auto pages = std::make_shared<Pages>(Pages{range, {range->start, range->bytes, back_(range)}});
  return {pages, &pages->block};
}

void Heap::free_small(const Block& block) {
  const FreeRanges::Range joined = small_.give(block.address, block.bytes);
  // The last page stays, or a loop that allocates and frees would map it every time.
  if (joined.bytes < kPageBytes || shared_pages_.size() == 1) return;
  small_.take_at(joined.start, joined.bytes);
  shared_pages_.erase(joined.start);
}

}  // namespace dscuda::client
