#include "server/backend/emulated/device/address_space.h"

#include <sys/mman.h>

#include <algorithm>

#include "common/base/cuda_error.h"
#include "server/backend/emulated/device/specification.h"

namespace dscuda::server::emulated {
namespace {

constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr std::uint64_t kAllocationStep = 512;
constexpr std::uint64_t kMaxRange = std::uint64_t{1} << 47;

std::uint64_t address_of(void* pages) {
  require(pages != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  return reinterpret_cast<std::uint64_t>(pages);
}

}  // namespace

std::uint64_t AddressSpace::allocate(std::uint64_t size, Use use) {
  require(size > 0);
  require(size <= total_memory(), CUDA_ERROR_OUT_OF_MEMORY);
  size = round_up(size, kAllocationStep);
  const std::uint64_t cost = use == Use::host ? 0 : size;
  charge(cost);
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, kAnonymous, -1, 0);
  if (pages == MAP_FAILED) refund(cost);
  const std::uint64_t address = address_of(pages);
  const std::lock_guard lock(mutex_);
  regions_[address] = {size, use};
  return address;
}

std::uint64_t AddressSpace::remove(std::uint64_t address, Use use) {
  const std::lock_guard lock(mutex_);
  const auto found = regions_.find(address);
  require(found != regions_.end() && found->second.use == use);
  return regions_.extract(found).mapped().size;
}

void AddressSpace::free(std::uint64_t address, Use use) {
  const std::uint64_t size = remove(address, use);
  munmap(host_pointer(address), size);
  if (use != Use::host) refund(size);
}

std::uint64_t AddressSpace::reserve(std::uint64_t size, std::uint64_t alignment,
                                    std::uint64_t wanted_address) {
  require(size < kMaxRange && alignment < kMaxRange, CUDA_ERROR_OUT_OF_MEMORY);
  std::uint64_t address = address_of(mmap(host_pointer(wanted_address), size, PROT_NONE, kAnonymous, -1, 0));
  if (address % alignment != 0) {
    munmap(host_pointer(address), size);
    address = round_up(address_of(mmap(nullptr, size + alignment, PROT_NONE, kAnonymous, -1, 0)), alignment);
  }
  const std::lock_guard lock(mutex_);
  reservations_[address] = size;
  return address;
}

void AddressSpace::unreserve(Region region) {
  const std::lock_guard lock(mutex_);
  const auto found = reservations_.find(region.begin);
  require(found != reservations_.end() && found->second == region.size);
  require(regions_.lower_bound(region.begin) == regions_.lower_bound(region.begin + region.size));
  reservations_.erase(found);
  munmap(host_pointer(region.begin), region.size);
}

void AddressSpace::map(Region region, int file) {
  const std::lock_guard lock(mutex_);
  for (std::uint64_t done = 0; done < region.size;) {
    auto reservation = reservations_.upper_bound(region.begin + done);
    require(reservation != reservations_.begin());
    --reservation;
    require(region.begin + done - reservation->first < reservation->second);
    done = reservation->first + reservation->second - region.begin;
  }
  if (auto before = regions_.lower_bound(region.begin + region.size); before != regions_.begin()) {
    --before;
    require(before->first + before->second.size <= region.begin);
  }
  address_of(
      mmap(host_pointer(region.begin), region.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0));
  regions_[region.begin] = {region.size, Use::mapping};
}

void AddressSpace::unmap(std::uint64_t address) {
  address_of(
      mmap(host_pointer(address), remove(address, Use::mapping), PROT_NONE, kAnonymous | MAP_FIXED, -1, 0));
}

void AddressSpace::charge(std::uint64_t size) {
  const std::lock_guard lock(mutex_);
  require(size <= total_memory() - charged_, CUDA_ERROR_OUT_OF_MEMORY);
  charged_ += size;
}

void AddressSpace::refund(std::uint64_t size) {
  const std::lock_guard lock(mutex_);
  charged_ -= size;
}

std::uint64_t AddressSpace::available() const {
  const std::lock_guard lock(mutex_);
  return total_memory() - charged_;
}

Region AddressSpace::find(std::uint64_t address) const {
  const std::lock_guard lock(mutex_);
  auto found = regions_.upper_bound(address);
  if (found == regions_.begin()) return {};
  --found;
  const Region region{found->first, found->second.size};
  return region.holds(address, 1) ? region : Region{};
}

bool AddressSpace::covers(std::uint64_t address, std::uint64_t size) const {
  while (size > 0) {
    const Region region = find(address);
    if (region.size == 0) return false;
    const std::uint64_t step = std::min(size, region.begin + region.size - address);
    address += step;
    size -= step;
  }
  return true;
}

}  // namespace dscuda::server::emulated
