// Arrays, and the texture and surface objects through which kernels see them.
#pragma once

#include <array>
#include <vector>

#include "server/backend/emulated/device/address_space.h"
#include "server/backend/emulated/device/registry.h"
#include "server/backend/emulated/program/code.h"

namespace dscuda::server::emulated {

// A box of texels, row after row. Layers and a cube's faces lie along its depth.
struct Texels {
  u64 address = 0;
  CUarray_format format = CU_AD_FORMAT_UNSIGNED_INT8;
  unsigned channels = 1;
  u64 width = 1, height = 1, depth = 1;
  u64 row_pitch = 0;

  // Throws CudaError for a format that the emulator lacks.
  unsigned channel_size() const;
  unsigned texel_size() const { return channel_size() * channels; }
  u64 size() const { return row_pitch * (height * depth - 1) + width * texel_size(); }
  u64 row(u64 y, u64 z) const { return address + (z * height + y) * row_pitch; }
};

// Its memory counts against the device's, but has no device address.
class Array {
 public:
  Array(AddressSpace& memory, const CUDA_ARRAY3D_DESCRIPTOR& shape);
  Array(const Array&) = delete;
  ~Array() { memory_.refund(texels_.size()); }

  const Texels& texels() const { return texels_; }
  const CUDA_ARRAY3D_DESCRIPTOR& shape() const { return shape_; }

 private:
  AddressSpace& memory_;
  CUDA_ARRAY3D_DESCRIPTOR shape_;
  Texels texels_;
  std::vector<std::byte> bytes_;
};

// Also a surface, which uses only the first level.
struct Texture {
  std::vector<Texels> levels;
  std::vector<std::shared_ptr<Array>> arrays;  // Empty if the texels are in linear memory.
  CUDA_TEXTURE_DESC sampling{};
  bool is_buffer = false;  // One-dimensional linear memory, which is only fetched by index.
};

class Textures {
 public:
  Registry<CUarray, Array> arrays;
  Registry<CUtexObject, const Texture> objects;  // Under numbers that the API chooses.
};

}  // namespace dscuda::server::emulated
