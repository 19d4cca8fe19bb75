// The memory that device code may touch. A device address is this process's address, so these
// regions are all that stands between a stray pointer and the server's own data.
//
// A running kernel remembers the regions it has found. Memory is therefore taken away only while
// no kernel runs: see WorkQueue::run_alone.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>

namespace dscuda::server::emulated {

struct Region {
  std::uint64_t begin = 0;
  std::uint64_t size = 0;

  bool holds(std::uint64_t address, std::uint64_t bytes) const {
    return address - begin < size && bytes <= size - (address - begin);
  }
};

inline std::byte* host_pointer(std::uint64_t address) { return reinterpret_cast<std::byte*>(address); }

// Failures are thrown as CudaError.
class AddressSpace {
 public:
  enum class Use { device, host, mapping, internal };

  // Zeroed pages. All but host memory count against the device's size.
  std::uint64_t allocate(std::uint64_t size, Use use);
  void free(std::uint64_t address, Use use);

  // The virtual memory API. Backing is charged when it is created, and refunded by its user.
  std::uint64_t reserve(std::uint64_t size, std::uint64_t alignment, std::uint64_t wanted_address);
  void unreserve(Region region);
  void map(Region region, int file);
  void unmap(std::uint64_t address);
  void charge(std::uint64_t size);
  void refund(std::uint64_t size);

  std::uint64_t available() const;

  // Empty if the address is in no region.
  Region find(std::uint64_t address) const;

  // The range may span neighbouring regions.
  bool covers(std::uint64_t address, std::uint64_t size) const;

 private:
  struct Entry {
    std::uint64_t size;
    Use use;
  };

  std::uint64_t remove(std::uint64_t address, Use use);

  mutable std::mutex mutex_;
  std::map<std::uint64_t, Entry> regions_;
  std::map<std::uint64_t, std::uint64_t> reservations_;
  std::uint64_t charged_ = 0;
};

}  // namespace dscuda::server::emulated
