#include "server/backend/emulated/instructions/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "server/backend/emulated/instructions/small_float.h"

namespace dscuda::server::emulated {
namespace {

u64 extent(const Texels& texels, unsigned axis) {
  return axis == 0 ? texels.width : axis == 1 ? texels.height : texels.depth;
}

// Filtering weights have 8 bits of fraction.
double quantized(double value) { return std::floor(value * 256 + 0.5) / 256; }

class Blend {
 public:
  void add(const Colour& colour, double weight) {
    if (weight == 0) return;
    for (unsigned c = 0; c < 4; ++c) sums_[c] += weight * std::bit_cast<float>(colour[c]);
  }

  Colour result() const {
    Colour colour;
    for (unsigned c = 0; c < 4; ++c) colour[c] = std::bit_cast<u32>(static_cast<float>(sums_[c]));
    return colour;
  }

 private:
  std::array<double, 4> sums_{};
};

}  // namespace

bool Sampler::gives_floats() const {
  const Texels& texels = texture_.levels[0];
  if (texels.format == CU_AD_FORMAT_FLOAT || texels.format == CU_AD_FORMAT_HALF) return true;
  return texels.channel_size() < 4 && !(texture_.sampling.flags & CU_TRSF_READ_AS_INTEGER);
}

u32 Sampler::convert(const Texels& texels, u32 stored) const {
  const auto integer = [&](s32 value, float full) {
    return gives_floats() ? std::bit_cast<u32>(std::max(static_cast<float>(value) / full, -1.0F))
                          : static_cast<u32>(value);
  };
  // clang-format off
  switch (texels.format) {
    case CU_AD_FORMAT_UNSIGNED_INT8: return integer(static_cast<u8>(stored), 255);
    case CU_AD_FORMAT_SIGNED_INT8: return integer(static_cast<s8>(stored), 127);
    case CU_AD_FORMAT_UNSIGNED_INT16: return integer(static_cast<u16>(stored), 65535);
    case CU_AD_FORMAT_SIGNED_INT16: return integer(static_cast<s16>(stored), 32767);
    case CU_AD_FORMAT_HALF: return std::bit_cast<u32>(static_cast<float>(SmallFloat::of(Type::f16).decode(stored)));
    default: return stored;
  }
  // clang-format on
}

// Empty on the border.
std::optional<u64> Sampler::wrap(s64 index, u64 size, unsigned axis) const {
  const auto count = static_cast<s64>(size);
  if (index >= 0 && index < count) return index;
  const CUaddress_mode mode = texture_.sampling.addressMode[axis];
  if (mode == CU_TR_ADDRESS_MODE_BORDER || texture_.is_buffer) return std::nullopt;
  if (mode == CU_TR_ADDRESS_MODE_CLAMP || !(texture_.sampling.flags & CU_TRSF_NORMALIZED_COORDINATES)) {
    return index < 0 ? 0 : count - 1;
  }
  const s64 period = mode == CU_TR_ADDRESS_MODE_WRAP ? count : 2 * count;
  const s64 phase = (index % period + period) % period;
  return phase < count ? phase : period - 1 - phase;
}

Colour Sampler::texel(const Texels& texels, const std::array<s64, 3>& index, unsigned dimensions,
                      u64 layer) const {
  std::array<u64, 3> at{0, 0, std::min(layer, texels.depth - 1)};
  for (unsigned axis = 0; axis < dimensions; ++axis) {
    const auto inside = wrap(index[axis], extent(texels, axis), axis);
    if (!inside) return texture_.is_buffer ? Colour{} : std::bit_cast<Colour>(texture_.sampling.borderColor);
    at[axis] = *inside;
  }
  const unsigned size = texels.channel_size();
  std::array<u8, 16> bytes;
  read_(bytes.data(), texels.row(at[1], at[2]) + at[0] * size * texels.channels, size * texels.channels);
  Colour colour{};
  for (unsigned c = 0; c < texels.channels; ++c) {
    u32 stored = 0;
    for (unsigned i = 0; i < size; ++i) stored |= u32{bytes[c * size + i]} << 8 * i;
    colour[c] = convert(texels, stored);
  }
  return colour;
}

Colour Sampler::fetch(const std::array<s64, 3>& index, unsigned dimensions, u64 layer) const {
  return texel(texture_.levels[0], index, dimensions, layer);
}

double Sampler::scaled(const Texels& texels, const TexturePoint& point, unsigned axis) const {
  const bool normalized = texture_.sampling.flags & CU_TRSF_NORMALIZED_COORDINATES;
  const float position = point.position[axis] * static_cast<float>(normalized ? extent(texels, axis) : 1);
  return std::isnan(position) ? 0 : std::clamp<double>(position, -0x1p40, 0x1p40);
}

Colour Sampler::sample_level(const Texels& texels, const TexturePoint& point) const {
  const bool filtered = texture_.sampling.filterMode == CU_TR_FILTER_MODE_LINEAR && gives_floats();
  std::array<s64, 3> first{};
  std::array<double, 3> fraction{};
  for (unsigned axis = 0; axis < point.dimensions; ++axis) {
    const double position =
        filtered ? quantized(scaled(texels, point, axis) - 0.5) : scaled(texels, point, axis);
    first[axis] = static_cast<s64>(std::floor(position));
    fraction[axis] = position - std::floor(position);
  }
  if (!filtered) return texel(texels, first, point.dimensions, point.layer);
  Blend blend;
  for (unsigned corner = 0; corner < 1U << point.dimensions; ++corner) {
    std::array<s64, 3> index = first;
    double weight = 1;
    for (unsigned axis = 0; axis < point.dimensions; ++axis) {
      index[axis] += corner >> axis & 1;
      weight *= corner >> axis & 1 ? fraction[axis] : 1 - fraction[axis];
    }
    blend.add(texel(texels, index, point.dimensions, point.layer), weight);
  }
  return blend.result();
}

Colour Sampler::sample(const TexturePoint& point) const {
  const CUDA_TEXTURE_DESC& sampling = texture_.sampling;
  const double asked =
      std::fmin(std::fmax(point.level + sampling.mipmapLevelBias, sampling.minMipmapLevelClamp),
                sampling.maxMipmapLevelClamp);
  const double level =
      quantized(std::fmin(std::fmax(asked, 0), static_cast<double>(texture_.levels.size() - 1)));
  const auto finer = static_cast<std::size_t>(level);
  const double fraction = level - std::floor(level);
  if (fraction == 0 || sampling.mipmapFilterMode != CU_TR_FILTER_MODE_LINEAR || !gives_floats()) {
    return sample_level(texture_.levels[finer + (fraction >= 0.5)], point);
  }
  Blend blend;
  blend.add(sample_level(texture_.levels[finer], point), 1 - fraction);
  blend.add(sample_level(texture_.levels[finer + 1], point), fraction);
  return blend.result();
}

Colour Sampler::sample_cube(TexturePoint point) const {
  const auto [x, y, z] = point.position;
  const std::array<float, 3> size{std::fabs(x), std::fabs(y), std::fabs(z)};
  const unsigned axis = size[2] >= size[0] && size[2] >= size[1] ? 2 : size[1] >= size[0] ? 1 : 0;
  const unsigned face = 2 * axis + (point.position[axis] < 0);
  const float across[] = {-z, z, x, x, x, -x}, down[] = {-y, -y, z, -z, -y, -y};
  point.dimensions = 2;
  point.position = {(across[face] / size[axis] + 1) / 2, (down[face] / size[axis] + 1) / 2};
  point.layer = 6 * point.layer + face;
  return sample(point);
}

Colour Sampler::gather(const TexturePoint& point, unsigned channel) const {
  const Texels& texels = texture_.levels[0];
  const auto first = [&](unsigned axis) {
    return static_cast<s64>(std::floor(quantized(scaled(texels, point, axis) - 0.5)));
  };
  const auto at = [&](s64 dx, s64 dy) {
    return texel(texels, {first(0) + dx, first(1) + dy}, 2, point.layer)[channel];
  };
  return {at(0, 1), at(1, 1), at(1, 0), at(0, 0)};
}

}  // namespace dscuda::server::emulated
