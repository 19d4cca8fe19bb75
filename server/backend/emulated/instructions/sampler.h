// Reads textures as the CUDA Programming Guide's appendix on texture fetching describes.
#pragma once

#include <functional>
#include <optional>

#include "server/backend/emulated/device/textures.h"

namespace dscuda::server::emulated {

// Four channels, each the bits of a float or an integer.
using Colour = std::array<u32, 4>;

struct TexturePoint {
  unsigned dimensions = 1;
  std::array<float, 3> position{};
  u64 layer = 0;
  float level = 0;
};

class Sampler {
 public:
  // `read` copies a texel's bytes from its address, and may throw if they are gone.
  using Read = std::function<void(void* bytes, u64 address, unsigned size)>;
  Sampler(const Texture& texture, const Read& read) : texture_(texture), read_(read) {}

  // By index, with no filtering.
  Colour fetch(const std::array<s64, 3>& index, unsigned dimensions, u64 layer) const;
  Colour sample(const TexturePoint& point) const;
  // The position is a direction.
  Colour sample_cube(TexturePoint point) const;
  // One channel of the four texels that filtering would blend.
  Colour gather(const TexturePoint& point, unsigned channel) const;

 private:
  bool gives_floats() const;
  u32 convert(const Texels& texels, u32 stored) const;
  std::optional<u64> wrap(s64 index, u64 size, unsigned axis) const;
  double scaled(const Texels& texels, const TexturePoint& point, unsigned axis) const;
  Colour texel(const Texels& texels, const std::array<s64, 3>& index, unsigned dimensions, u64 layer) const;
  Colour sample_level(const Texels& texels, const TexturePoint& point) const;

  const Texture& texture_;
  const Read& read_;
};

}  // namespace dscuda::server::emulated
