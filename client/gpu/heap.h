// Chooses addresses. Memory is mapped in whole pages of 2 MiB, which takes a round trip, so small
// blocks share a page. A large block has its own pages, and freeing it gives them back at once.
#pragma once

#include <functional>
#include <memory>

#include "client/gpu/free_ranges.h"

namespace dscuda::client {

// Whole pages of one address window.
class Window : public std::enable_shared_from_this<Window> {
 public:
  explicit Window(std::uint64_t start);

  // The pages are free again when the last copy of the result is gone. `hint` is taken if it can be.
  std::shared_ptr<const FreeRanges::Range> take(std::uint64_t bytes, std::uint64_t alignment = 0,
                                                std::uint64_t hint = 0);

 private:
  FreeRanges free_;
};

struct Block {
  std::uint64_t address;
  std::uint64_t bytes;
  std::shared_ptr<void> backing;  // Of the pages that it lies in.
};

class Heap : public std::enable_shared_from_this<Heap> {
 public:
  static constexpr std::uint64_t kAlignment = 512;

  // Puts memory behind pages, until its result is destroyed. It may wait, and others allocate meanwhile.
  // A result that can outlive its blocks must keep `pages`, or they would be handed out again.
  using Back = std::function<std::shared_ptr<void>(const std::shared_ptr<const FreeRanges::Range>& pages)>;

  Heap(std::shared_ptr<Window> window, Back back);

  // The block is free again when the last copy of the result is gone.
  std::shared_ptr<const Block> allocate(std::uint64_t bytes);

 private:
  std::shared_ptr<const Block> map_pages(std::uint64_t bytes);
  void free_small(const Block& block);

  std::shared_ptr<Window> window_;
  Back back_;
  FreeRanges small_;
  std::map<std::uint64_t, std::shared_ptr<const Block>> shared_pages_;
};

}  // namespace dscuda::client
