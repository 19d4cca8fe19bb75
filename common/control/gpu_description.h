// What a daemon tells clients about one of its GPUs.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace dscuda {

struct GpuDescription {
  std::string name;
  std::array<std::uint8_t, 16> uuid{};
  std::uint64_t total_memory = 0;
  int driver_version = 0;
  bool emulated = false;
  std::vector<int> attributes;  // Indexed by CUdevice_attribute.
};

}  // namespace dscuda
