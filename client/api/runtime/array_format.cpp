#include "client/api/runtime/array_format.h"

#include "client/api/runtime/entry.h"

namespace dscuda::client::runtime {
namespace {

// Formats that come with one, two or four channels of the same width.
struct PlainFormat {
  CUarray_format format;
  cudaChannelFormatKind kind;
  int bits;
};

constexpr PlainFormat kPlainFormats[] = {
    {CU_AD_FORMAT_UNSIGNED_INT8, cudaChannelFormatKindUnsigned, 8},
    {CU_AD_FORMAT_UNSIGNED_INT16, cudaChannelFormatKindUnsigned, 16},
    {CU_AD_FORMAT_UNSIGNED_INT32, cudaChannelFormatKindUnsigned, 32},
    {CU_AD_FORMAT_SIGNED_INT8, cudaChannelFormatKindSigned, 8},
    {CU_AD_FORMAT_SIGNED_INT16, cudaChannelFormatKindSigned, 16},
    {CU_AD_FORMAT_SIGNED_INT32, cudaChannelFormatKindSigned, 32},
    {CU_AD_FORMAT_HALF, cudaChannelFormatKindFloat, 16},
    {CU_AD_FORMAT_FLOAT, cudaChannelFormatKindFloat, 32},
};

// Formats whose name fixes their channels.
struct FixedFormat {
  CUarray_format format;
  cudaChannelFormatDesc channels;
  ArrayCell cell;
};

constexpr FixedFormat kFixedFormats[] = {
    {CU_AD_FORMAT_NV12, {8, 8, 8, 0, cudaChannelFormatKindNV12}, {1}},
    {CU_AD_FORMAT_UNORM_INT8X1, {8, 0, 0, 0, cudaChannelFormatKindUnsignedNormalized8X1}, {1}},
    {CU_AD_FORMAT_UNORM_INT8X2, {8, 8, 0, 0, cudaChannelFormatKindUnsignedNormalized8X2}, {2}},
    {CU_AD_FORMAT_UNORM_INT8X4, {8, 8, 8, 8, cudaChannelFormatKindUnsignedNormalized8X4}, {4}},
    {CU_AD_FORMAT_UNORM_INT16X1, {16, 0, 0, 0, cudaChannelFormatKindUnsignedNormalized16X1}, {2}},
    {CU_AD_FORMAT_UNORM_INT16X2, {16, 16, 0, 0, cudaChannelFormatKindUnsignedNormalized16X2}, {4}},
    {CU_AD_FORMAT_UNORM_INT16X4, {16, 16, 16, 16, cudaChannelFormatKindUnsignedNormalized16X4}, {8}},
    {CU_AD_FORMAT_SNORM_INT8X1, {8, 0, 0, 0, cudaChannelFormatKindSignedNormalized8X1}, {1}},
    {CU_AD_FORMAT_SNORM_INT8X2, {8, 8, 0, 0, cudaChannelFormatKindSignedNormalized8X2}, {2}},
    {CU_AD_FORMAT_SNORM_INT8X4, {8, 8, 8, 8, cudaChannelFormatKindSignedNormalized8X4}, {4}},
    {CU_AD_FORMAT_SNORM_INT16X1, {16, 0, 0, 0, cudaChannelFormatKindSignedNormalized16X1}, {2}},
    {CU_AD_FORMAT_SNORM_INT16X2, {16, 16, 0, 0, cudaChannelFormatKindSignedNormalized16X2}, {4}},
    {CU_AD_FORMAT_SNORM_INT16X4, {16, 16, 16, 16, cudaChannelFormatKindSignedNormalized16X4}, {8}},
    {CU_AD_FORMAT_UNORM_INT_101010_2, {10, 10, 10, 2, cudaChannelFormatKindUnsignedNormalized1010102}, {4}},
    {CU_AD_FORMAT_BC1_UNORM, {8, 8, 8, 8, cudaChannelFormatKindUnsignedBlockCompressed1}, {8, 4}},
    {CU_AD_FORMAT_BC1_UNORM_SRGB, {8, 8, 8, 8, cudaChannelFormatKindUnsignedBlockCompressed1SRGB}, {8, 4}},
    {CU_AD_FORMAT_BC2_UNORM, {8, 8, 8, 8, cudaChannelFormatKindUnsignedBlockCompressed2}, {16, 4}},
    {CU_AD_FORMAT_BC2_UNORM_SRGB, {8, 8, 8, 8, cudaChannelFormatKindUnsignedBlockCompressed2SRGB}, {16, 4}},
    {CU_AD_FORMAT_BC3_UNORM, {8, 8, 8, 8, cudaChannelFormatKindUnsignedBlockCompressed3}, {16, 4}},
    {CU_AD_FORMAT_BC3_UNORM_SRGB, {8, 8, 8, 8, cudaChannelFormatKindUnsignedBlockCompressed3SRGB}, {16, 4}},
    {CU_AD_FORMAT_BC4_UNORM, {8, 0, 0, 0, cudaChannelFormatKindUnsignedBlockCompressed4}, {8, 4}},
    {CU_AD_FORMAT_BC4_SNORM, {8, 0, 0, 0, cudaChannelFormatKindSignedBlockCompressed4}, {8, 4}},
    {CU_AD_FORMAT_BC5_UNORM, {8, 8, 0, 0, cudaChannelFormatKindUnsignedBlockCompressed5}, {16, 4}},
    {CU_AD_FORMAT_BC5_SNORM, {8, 8, 0, 0, cudaChannelFormatKindSignedBlockCompressed5}, {16, 4}},
    {CU_AD_FORMAT_BC6H_UF16, {16, 16, 16, 0, cudaChannelFormatKindUnsignedBlockCompressed6H}, {16, 4}},
    {CU_AD_FORMAT_BC6H_SF16, {16, 16, 16, 0, cudaChannelFormatKindSignedBlockCompressed6H}, {16, 4}},
    {CU_AD_FORMAT_BC7_UNORM, {8, 8, 8, 8, cudaChannelFormatKindUnsignedBlockCompressed7}, {16, 4}},
    {CU_AD_FORMAT_BC7_UNORM_SRGB, {8, 8, 8, 8, cudaChannelFormatKindUnsignedBlockCompressed7SRGB}, {16, 4}},
};

bool same(const cudaChannelFormatDesc& a, const cudaChannelFormatDesc& b) {
  return a.x == b.x && a.y == b.y && a.z == b.z && a.w == b.w && a.f == b.f;
}

cudaChannelFormatDesc channels_of(const PlainFormat& plain, unsigned count) {
  const auto bits = [&](unsigned channel) { return channel < count ? plain.bits : 0; };
  return {bits(0), bits(1), bits(2), bits(3), plain.kind};
}

FixedFormat describe(ArrayFormat format) {
  for (const PlainFormat& plain : kPlainFormats) {
    if (plain.format != format.format) continue;
    return {plain.format, channels_of(plain, format.channels), {size_t{format.channels} * plain.bits / 8}};
  }
  for (const FixedFormat& fixed : kFixedFormats) {
    if (fixed.format == format.format) return fixed;
  }
  fail(cudaErrorInvalidChannelDescriptor);
}

}  // namespace

ArrayFormat to_driver(const cudaChannelFormatDesc& channels) {
  const unsigned count = (channels.x != 0) + (channels.y != 0) + (channels.z != 0) + (channels.w != 0);
  const bool plain_count = count == 1 || count == 2 || count == 4;
  for (const PlainFormat& plain : kPlainFormats) {
    if (plain_count && same(channels, channels_of(plain, count))) return {plain.format, count};
  }
  for (const FixedFormat& fixed : kFixedFormats) {
    if (same(channels, fixed.channels)) return {fixed.format, count};
  }
  fail(cudaErrorInvalidChannelDescriptor);
}

cudaChannelFormatDesc to_runtime(ArrayFormat format) { return describe(format).channels; }

CUDA_ARRAY3D_DESCRIPTOR descriptor_of(CUarray array) {
  CUDA_ARRAY3D_DESCRIPTOR descriptor{};
  check(cuArray3DGetDescriptor(&descriptor, array));
  return descriptor;
}

ArrayCell cell_of(CUarray array) {
  const CUDA_ARRAY3D_DESCRIPTOR descriptor = descriptor_of(array);
  return describe({descriptor.Format, descriptor.NumChannels}).cell;
}

}  // namespace dscuda::client::runtime
