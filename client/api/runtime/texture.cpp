// Texture and surface objects.
#include <algorithm>

#include "client/api/runtime/array_format.h"
#include "client/api/runtime/entry.h"
#include "client/api/runtime/twins.h"

namespace dscuda::client::runtime {
namespace {

CUDA_RESOURCE_DESC to_driver(const cudaResourceDesc& resource) {
  CUDA_RESOURCE_DESC out{.resType = static_cast<CUresourcetype>(resource.resType), .flags = resource.flags};
  switch (resource.resType) {
    case cudaResourceTypeArray:
      out.res.array = {twin(resource.res.array.array)};
      return out;
    case cudaResourceTypeMipmappedArray:
      out.res.mipmap = {twin(resource.res.mipmap.mipmap)};
      return out;
    case cudaResourceTypeLinear: {
      const auto& in = resource.res.linear;
      const ArrayFormat format = runtime::to_driver(in.desc);
      out.res.linear = {address_of(in.devPtr), format.format, format.channels, in.sizeInBytes};
      return out;
    }
    case cudaResourceTypePitch2D: {
      const auto& in = resource.res.pitch2D;
      const ArrayFormat format = runtime::to_driver(in.desc);
      out.res.pitch2D = {address_of(in.devPtr), format.format, format.channels, in.width, in.height,
                         in.pitchInBytes};
      return out;
    }
  }
  fail(cudaErrorInvalidValue);
}

cudaResourceDesc to_runtime(const CUDA_RESOURCE_DESC& resource) {
  cudaResourceDesc out{.resType = static_cast<cudaResourceType>(resource.resType), .flags = resource.flags};
  switch (resource.resType) {
    case CU_RESOURCE_TYPE_ARRAY:
      out.res.array = {reinterpret_cast<cudaArray_t>(resource.res.array.hArray)};
      break;
    case CU_RESOURCE_TYPE_MIPMAPPED_ARRAY:
      out.res.mipmap = {reinterpret_cast<cudaMipmappedArray_t>(resource.res.mipmap.hMipmappedArray)};
      break;
    case CU_RESOURCE_TYPE_LINEAR: {
      const auto& in = resource.res.linear;
      out.res.linear = {pointer_to(in.devPtr), runtime::to_runtime(ArrayFormat{in.format, in.numChannels}),
                        in.sizeInBytes};
      break;
    }
    case CU_RESOURCE_TYPE_PITCH2D: {
      const auto& in = resource.res.pitch2D;
      out.res.pitch2D = {pointer_to(in.devPtr), runtime::to_runtime(ArrayFormat{in.format, in.numChannels}),
                         in.width, in.height, in.pitchInBytes};
      break;
    }
  }
  return out;
}

cudaChannelFormatDesc channels_of(const cudaResourceDesc& resource) {
  if (resource.resType == cudaResourceTypeLinear) return resource.res.linear.desc;
  if (resource.resType == cudaResourceTypePitch2D) return resource.res.pitch2D.desc;
  CUarray array = nullptr;
  if (resource.resType == cudaResourceTypeArray) {
    array = twin(resource.res.array.array);
  } else {
    check(cuMipmappedArrayGetLevel(&array, twin(resource.res.mipmap.mipmap), 0));
  }
  const CUDA_ARRAY3D_DESCRIPTOR descriptor = descriptor_of(array);
  return runtime::to_runtime(ArrayFormat{descriptor.Format, descriptor.NumChannels});
}

// The read mode matters only for integers, which are either read as they are or scaled to floats.
enum class Texels { narrow_integers, wide_integers, floats };

Texels texels_of(const cudaResourceDesc& resource, const cudaResourceViewDesc* view) {
  if (view && view->format != cudaResViewFormatNone) {
    if (view->format <= cudaResViewFormatSignedShort4) return Texels::narrow_integers;
    return view->format <= cudaResViewFormatSignedInt4 ? Texels::wide_integers : Texels::floats;
  }
  const cudaChannelFormatDesc channels = channels_of(resource);
  if (channels.f != cudaChannelFormatKindSigned && channels.f != cudaChannelFormatKindUnsigned)
    return Texels::floats;
  return channels.x < 32 ? Texels::narrow_integers : Texels::wide_integers;
}

struct SamplingSwitch {
  int cudaTextureDesc::*field;
  unsigned flag;
};

constexpr SamplingSwitch kSamplingSwitches[] = {
    {&cudaTextureDesc::sRGB, CU_TRSF_SRGB},
    {&cudaTextureDesc::normalizedCoords, CU_TRSF_NORMALIZED_COORDINATES},
    {&cudaTextureDesc::disableTrilinearOptimization, CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION},
    {&cudaTextureDesc::seamlessCubemap, CU_TRSF_SEAMLESS_CUBEMAP},
};

CUDA_TEXTURE_DESC to_driver(const cudaTextureDesc& sampling, Texels texels) {
  CUDA_TEXTURE_DESC out{.filterMode = twin(sampling.filterMode),
                        .maxAnisotropy = sampling.maxAnisotropy,
                        .mipmapFilterMode = twin(sampling.mipmapFilterMode),
                        .mipmapLevelBias = sampling.mipmapLevelBias,
                        .minMipmapLevelClamp = sampling.minMipmapLevelClamp,
                        .maxMipmapLevelClamp = sampling.maxMipmapLevelClamp};
  std::ranges::transform(sampling.addressMode, out.addressMode, [](auto mode) { return twin(mode); });
  std::ranges::copy(sampling.borderColor, out.borderColor);
  for (const SamplingSwitch& option : kSamplingSwitches) {
    if (sampling.*option.field != 0) out.flags |= option.flag;
  }
  if (sampling.readMode == cudaReadModeNormalizedFloat) {
    require(texels != Texels::wide_integers, cudaErrorInvalidNormSetting);
  } else if (texels != Texels::floats) {
    out.flags |= CU_TRSF_READ_AS_INTEGER;
  }
  return out;
}

cudaTextureDesc to_runtime(const CUDA_TEXTURE_DESC& sampling, Texels texels) {
  const bool scaled = texels == Texels::narrow_integers && (sampling.flags & CU_TRSF_READ_AS_INTEGER) == 0;
  cudaTextureDesc out{.filterMode = static_cast<cudaTextureFilterMode>(sampling.filterMode),
                      .readMode = scaled ? cudaReadModeNormalizedFloat : cudaReadModeElementType,
                      .maxAnisotropy = sampling.maxAnisotropy,
                      .mipmapFilterMode = static_cast<cudaTextureFilterMode>(sampling.mipmapFilterMode),
                      .mipmapLevelBias = sampling.mipmapLevelBias,
                      .minMipmapLevelClamp = sampling.minMipmapLevelClamp,
                      .maxMipmapLevelClamp = sampling.maxMipmapLevelClamp};
  std::ranges::transform(sampling.addressMode, out.addressMode,
                         [](auto mode) { return static_cast<cudaTextureAddressMode>(mode); });
  std::ranges::copy(sampling.borderColor, out.borderColor);
  for (const SamplingSwitch& option : kSamplingSwitches)
    out.*option.field = (sampling.flags & option.flag) != 0;
  return out;
}

void create_texture(cudaTextureObject_t& texture, const cudaResourceDesc& resource,
                    const cudaTextureDesc& sampling, const cudaResourceViewDesc* view) {
  const CUDA_RESOURCE_DESC driver_resource = to_driver(resource);
  const CUDA_TEXTURE_DESC driver_sampling = to_driver(sampling, texels_of(resource, view));
  // Linear memory is fetched by index, so its filter mode is ignored.
  const bool filtered =
      sampling.filterMode == cudaFilterModeLinear && resource.resType != cudaResourceTypeLinear;
  require(!filtered || (driver_sampling.flags & CU_TRSF_READ_AS_INTEGER) == 0, cudaErrorInvalidFilterSetting);
  check(cuTexObjectCreate(&texture, &driver_resource, &driver_sampling, twin(view)));
}

void create_surface(cudaSurfaceObject_t& surface, const cudaResourceDesc& resource) {
  const CUDA_RESOURCE_DESC driver_resource = to_driver(resource);
  check(cuSurfObjectCreate(&surface, &driver_resource));
}

cudaResourceDesc resource_of(CUresult (*query)(CUDA_RESOURCE_DESC*, CUtexObject), CUtexObject object) {
  CUDA_RESOURCE_DESC resource{};
  check(query(&resource, object));
  return to_runtime(resource);
}

cudaTextureDesc sampling_of(cudaTextureObject_t texture) {
  CUDA_TEXTURE_DESC sampling{};
  check(cuTexObjectGetTextureDesc(&sampling, texture));
  cudaResourceViewDesc view{};
  const bool has_view = cuTexObjectGetResourceViewDesc(twin(&view), texture) == CUDA_SUCCESS;
  return to_runtime(sampling,
                    texels_of(resource_of(cuTexObjectGetResourceDesc, texture), has_view ? &view : nullptr));
}

}  // namespace
}  // namespace dscuda::client::runtime

using namespace dscuda::client::runtime;

DSCUDA_EXPORT cudaError_t cudaCreateTextureObject(cudaTextureObject_t* texture,
                                                  const cudaResourceDesc* resource,
                                                  const cudaTextureDesc* sampling,
                                                  const cudaResourceViewDesc* view) {
  return in_context([&] { create_texture(required(texture), required(resource), required(sampling), view); });
}

DSCUDA_EXPORT cudaError_t cudaDestroyTextureObject(cudaTextureObject_t texture) {
  return in_context([&] { return texture == 0 ? CUDA_SUCCESS : cuTexObjectDestroy(texture); });
}

DSCUDA_EXPORT cudaError_t cudaGetTextureObjectResourceDesc(cudaResourceDesc* resource,
                                                           cudaTextureObject_t texture) {
  return in_context([&] { required(resource) = resource_of(cuTexObjectGetResourceDesc, texture); });
}

DSCUDA_EXPORT cudaError_t cudaGetTextureObjectTextureDesc(cudaTextureDesc* sampling,
                                                          cudaTextureObject_t texture) {
  return in_context([&] { required(sampling) = sampling_of(texture); });
}

DSCUDA_EXPORT cudaError_t cudaGetTextureObjectResourceViewDesc(cudaResourceViewDesc* view,
                                                               cudaTextureObject_t texture) {
  return forward_to(cuTexObjectGetResourceViewDesc, twin(view), texture);
}

DSCUDA_EXPORT cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* surface,
                                                  const cudaResourceDesc* resource) {
  return in_context([&] { create_surface(required(surface), required(resource)); });
}

DSCUDA_EXPORT cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t surface) {
  return in_context([&] { return surface == 0 ? CUDA_SUCCESS : cuSurfObjectDestroy(surface); });
}

DSCUDA_EXPORT cudaError_t cudaGetSurfaceObjectResourceDesc(cudaResourceDesc* resource,
                                                           cudaSurfaceObject_t surface) {
  return in_context([&] { required(resource) = resource_of(cuSurfObjectGetResourceDesc, surface); });
}

DSCUDA_EXPORT cudaError_t cudaDeviceGetTexture1DLinearMaxWidth(size_t* width,
                                                               const cudaChannelFormatDesc* channels,
                                                               int ordinal) {
  return entry([&] {
    const ArrayFormat format = to_driver(required(channels));
    return cuDeviceGetTexture1DLinearMaxWidth(width, format.format, format.channels, device_at(ordinal));
  });
}
