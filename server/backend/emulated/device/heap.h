// The heap behind malloc and free in device code. Its books are kept outside device memory, where
// a stray write cannot corrupt them.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "common/base/bytes.h"
#include "server/backend/emulated/device/address_space.h"

namespace dscuda::server::emulated {

class Heap {
 public:
  explicit Heap(AddressSpace& memory) : memory_(memory) {}

  std::uint64_t capacity() const;
  // As in CUDA, the size is fixed once the heap has been used.
  void set_capacity(std::uint64_t bytes);

  // Zero when there is no room.
  std::uint64_t allocate(std::uint64_t size);
  // False if allocate did not return this address.
  bool free(std::uint64_t address);

 private:
  void add_gap(std::uint64_t address, std::uint64_t size);
  std::uint64_t take_gap(std::uint64_t address);

  AddressSpace& memory_;
  mutable std::mutex mutex_;
  std::uint64_t capacity_ = 8 * kMiB;
  bool in_use_ = false;
  std::map<std::uint64_t, std::uint64_t> blocks_;
  std::map<std::uint64_t, std::uint64_t> gaps_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> gaps_by_size_;
};

}  // namespace dscuda::server::emulated
