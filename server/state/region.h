// One object's part of a job's state, seen as linear device memory. Objects that are not linear have
// a shadow that is, which costs their size again but lets everything else treat all regions alike.
#pragma once

#include <algorithm>
#include <vector>

#include "server/memory.h"
#include "server/state/system_kernels.h"

namespace dscuda::server {

class Region {
 public:
  Region(CUdeviceptr address, std::size_t bytes, std::shared_ptr<void> keeper = {})
      : address_(address), bytes_(bytes), keeper_(std::move(keeper)) {}
  Region(const Region&) = delete;
  virtual ~Region() = default;

  CUdeviceptr address() const { return address_; }
  std::size_t bytes() const { return bytes_; }

  std::size_t chunk_count() const { return (bytes_ + digest::kChunkBytes - 1) / digest::kChunkBytes; }
  CUdeviceptr chunk_address(std::size_t index) const { return address_ + index * digest::kChunkBytes; }
  std::size_t chunk_bytes(std::size_t index, std::size_t count = 1) const {
    return std::min(count * digest::kChunkBytes, bytes_ - index * digest::kChunkBytes);
  }

  // Gather before reading or writing, and scatter after writing. Both enqueue on the kernels' stream.
  virtual void gather() const {}
  virtual void scatter() const {}

 private:
  CUdeviceptr address_;
  std::size_t bytes_;
  std::shared_ptr<void> keeper_;
};

// Maps `memory` once more, where the program cannot unmap it.
std::unique_ptr<Region> make_memory_region(const Backend& backend, CUmemGenericAllocationHandle memory,
                                           std::size_t bytes);

std::unique_ptr<Region> make_array_region(const Driver& cu, const SystemKernels& kernels,
                                          const std::vector<CUarray>& levels);

// Takes the variables' present values as its zero.
std::unique_ptr<Region> make_module_region(const Driver& cu, const SystemKernels& kernels,
                                           std::vector<Variable> variables);

}  // namespace dscuda::server
