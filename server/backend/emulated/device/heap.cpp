#include "server/backend/emulated/device/heap.h"

#include <algorithm>

#include "common/base/cuda_error.h"

namespace dscuda::server::emulated {

std::uint64_t Heap::capacity() const {
  const std::lock_guard lock(mutex_);
  return capacity_;
}

void Heap::set_capacity(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  require(!in_use_);
  require(bytes <= memory_.available(), CUDA_ERROR_OUT_OF_MEMORY);
  capacity_ = bytes;
}

void Heap::add_gap(std::uint64_t address, std::uint64_t size) {
  gaps_[address] = size;
  gaps_by_size_.emplace(size, address);
}

std::uint64_t Heap::take_gap(std::uint64_t address) {
  const std::uint64_t size = gaps_.extract(address).mapped();
  gaps_by_size_.erase({size, address});
  return size;
}

std::uint64_t Heap::allocate(std::uint64_t size) {
  const std::lock_guard lock(mutex_);
  if (size >= capacity_) return 0;
  if (!in_use_) {
    add_gap(memory_.allocate(capacity_, AddressSpace::Use::internal), capacity_);
    in_use_ = true;
  }
  size = round_up(std::max<std::uint64_t>(size, 1), 16);
  const auto best = gaps_by_size_.lower_bound({size, 0});
  if (best == gaps_by_size_.end()) return 0;
  const std::uint64_t address = best->second;
  if (const std::uint64_t spare = take_gap(address) - size) add_gap(address + size, spare);
  blocks_[address] = size;
  return address;
}

bool Heap::free(std::uint64_t address) {
  const std::lock_guard lock(mutex_);
  const auto block = blocks_.extract(address);
  if (!block) return false;
  std::uint64_t size = block.mapped();
  if (gaps_.contains(address + size)) size += take_gap(address + size);
  if (auto before = gaps_.lower_bound(address); before != gaps_.begin()) {
    --before;
    if (before->first + before->second == address) {
      address = before->first;
      size += take_gap(address);
    }
  }
  add_gap(address, size);
  return true;
}

}  // namespace dscuda::server::emulated
