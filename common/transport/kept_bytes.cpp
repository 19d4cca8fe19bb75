#include "common/transport/kept_bytes.h"

#include <algorithm>
#include <cstring>

namespace dscuda {
namespace {

constexpr std::size_t kBlockBytes = kMiB + 32 * kKiB;  // A chunk of a large copy, and the batch before it.

}  // namespace

MutableBytes KeptBytes::extend(std::size_t count) {
  if (blocks_.empty() || room() < count) add_block(std::max(count, kBlockBytes));
  Block& block = blocks_.back();
  block.used += count;
  end_ += count;
  return {block.bytes.get() + block.used - count, count};
}

void KeptBytes::append(Bytes bytes) {
  while (!bytes.empty()) {
    const MutableBytes piece = extend(std::min(bytes.size(), room() > 0 ? room() : kBlockBytes));
    std::memcpy(piece.data(), bytes.data(), piece.size());
    bytes = bytes.subspan(piece.size());
  }
}

void KeptBytes::drop_before(std::uint64_t position) {
  begin_ = std::max(begin_, position);
  end_ = std::max(end_, position);
  while (!blocks_.empty() && blocks_.front().position + blocks_.front().used <= position) {
    spare_.push_back(std::move(blocks_.front()));
    blocks_.pop_front();
  }
}

Bytes KeptBytes::from(std::uint64_t position) const {
  const Block& block = *std::find_if(blocks_.rbegin(), blocks_.rend(),
                                     [&](const Block& each) { return each.position <= position; });
  return Bytes(block.bytes.get(), block.used).subspan(position - block.position);
}

void KeptBytes::add_block(std::size_t capacity) {
  Block block;
  if (!spare_.empty()) {
    block = std::move(spare_.back());
    spare_.pop_back();
  }
  if (block.capacity < capacity) block = {std::make_unique_for_overwrite<std::byte[]>(capacity), capacity};
  block.position = end_;
  block.used = 0;
  blocks_.push_back(std::move(block));
}

}  // namespace dscuda
