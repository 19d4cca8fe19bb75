// The end of a byte stream: what may have to be sent again. Positions count from the stream's start.
//
// Blocks are allocated as they are needed and reused, the most recent first, since that is the one in the
// cache. A byte is never moved, so a frame can be encrypted straight into its place.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "common/base/bytes.h"

namespace dscuda {

class KeptBytes {
 public:
  std::uint64_t begin() const { return begin_; }
  std::uint64_t end() const { return end_; }

  // Adds bytes, all in one piece, for the caller to fill.
  MutableBytes extend(std::size_t count);
  void append(Bytes bytes);

  // A position past the end leaves nothing, and the next byte is added there.
  void drop_before(std::uint64_t position);

  // As much as lies in one piece, from a position that is kept.
  Bytes from(std::uint64_t position) const;

 private:
  struct Block {
    std::unique_ptr<std::byte[]> bytes;
    std::size_t capacity = 0;
    std::uint64_t position = 0;
    std::size_t used = 0;
  };

  std::size_t room() const { return blocks_.empty() ? 0 : blocks_.back().capacity - blocks_.back().used; }
  void add_block(std::size_t capacity);

  std::deque<Block> blocks_;
  std::vector<Block> spare_;
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;
};

}  // namespace dscuda
