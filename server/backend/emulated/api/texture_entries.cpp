// Arrays, texture objects and surface objects.
#include <algorithm>
#include <set>

#include "server/backend/emulated/api/context.h"
#include "server/backend/emulated/device/specification.h"

namespace dscuda::server::emulated {
namespace {

using Levels = std::vector<CUarray>;

// Handles are as awkward to reproduce as a real driver's may be: textures and surfaces share a pool that
// gives its lowest free number, and a mipmapped texture's is an address, which differs between processes.
struct Numbers {
  std::mutex mutex;
  CUtexObject highest = 0;
  std::set<CUtexObject> free;
};

Registry<CUmipmappedArray, Levels>& mipmaps() { return lasting<Registry<CUmipmappedArray, Levels>>(); }
Textures& textures() { return context().textures; }

void create_array(CUarray* handle, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  require(handle && shape);
  *handle = textures().arrays.add(std::make_shared<Array>(context().memory, *shape));
}

void describe_array(CUDA_ARRAY3D_DESCRIPTOR* shape, CUarray handle) {
  output(shape) = textures().arrays.get(handle)->shape();
}

void destroy_array(CUarray handle) { textures().arrays.remove(handle); }

void create_mipmap(CUmipmappedArray* handle, const CUDA_ARRAY3D_DESCRIPTOR* top, unsigned count) {
  require(handle && top);
  CUDA_ARRAY3D_DESCRIPTOR shape = *top;
  const bool layered = shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
  const auto halve = [](std::size_t& extent) { extent = extent > 1 ? extent / 2 : extent; };
  count = std::min<unsigned>(
      count, std::bit_width(std::max({shape.Width, shape.Height, layered ? 0 : shape.Depth})));
  std::vector<std::shared_ptr<Array>> arrays;
  do {
    arrays.push_back(std::make_shared<Array>(context().memory, shape));
    halve(shape.Width);
    halve(shape.Height);
    if (!layered) halve(shape.Depth);
  } while (arrays.size() < count);
  auto levels = std::make_shared<Levels>();
  for (const auto& array : arrays) levels->push_back(textures().arrays.add(array));
  *handle = mipmaps().add(std::move(levels));
}

void get_level(CUarray* array, CUmipmappedArray handle, unsigned level) {
  const auto levels = mipmaps().get(handle);
  require(level < levels->size());
  output(array) = (*levels)[level];
}

void destroy_mipmap(CUmipmappedArray handle) {
  const auto levels = mipmaps().remove(handle);
  for (CUarray level : *levels) destroy_array(level);
}

Texels linear_texels(const CUDA_RESOURCE_DESC& resource) {
  Texels texels;
  if (resource.resType == CU_RESOURCE_TYPE_LINEAR) {
    const auto& linear = resource.res.linear;
    texels = {linear.devPtr, linear.format, linear.numChannels};
    require(texels.channels > 0 && texels.channels <= 4);
    texels.width = linear.sizeInBytes / texels.texel_size();
  } else {
    require(resource.resType == CU_RESOURCE_TYPE_PITCH2D);
    const auto& rows = resource.res.pitch2D;
    texels = {rows.devPtr, rows.format, rows.numChannels, rows.width, rows.height, 1, rows.pitchInBytes};
    require(rows.height > 0 && rows.height <= 65536 && rows.pitchInBytes < 2 * kMiB &&
            rows.width * texels.texel_size() <= rows.pitchInBytes);
  }
  require(std::has_single_bit(texels.channels) && texels.channels <= 4);
  require(texels.width > 0 && texels.width <= kMaxLinearTextureWidth &&
          texels.address % texels.texel_size() == 0);
  require(context().memory.find(texels.address).size > 0);
  return texels;
}

Texture texture_over(const CUDA_RESOURCE_DESC& resource) {
  Texture texture{.is_buffer = resource.resType == CU_RESOURCE_TYPE_LINEAR};
  Levels levels;
  if (resource.resType == CU_RESOURCE_TYPE_ARRAY) {
    levels = {resource.res.array.hArray};
  } else if (resource.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY) {
    levels = *mipmaps().get(resource.res.mipmap.hMipmappedArray);
  } else {
    texture.levels = {linear_texels(resource)};
  }
  for (CUarray level : levels)
    texture.levels.push_back(texture.arrays.emplace_back(textures().arrays.get(level))->texels());
  return texture;
}

CUtexObject add_object(Texture texture, CUresourcetype type) {
  const auto object = std::make_shared<const Texture>(std::move(texture));
  auto handle = reinterpret_cast<CUtexObject>(object.get());
  if (type != CU_RESOURCE_TYPE_MIPMAPPED_ARRAY) {
    auto& numbers = lasting<Numbers>();
    const std::lock_guard lock(numbers.mutex);
    handle = numbers.free.empty() ? ++numbers.highest : numbers.free.extract(numbers.free.begin()).value();
  }
  const auto vacant = [&] { return !textures().objects.find(handle); };
  if (!vacant()) context().queue.wait_until(vacant);
  textures().objects.add_as(handle, object);
  return handle;
}

void create_texture(CUtexObject* handle, const CUDA_RESOURCE_DESC* resource,
                    const CUDA_TEXTURE_DESC* sampling, const CUDA_RESOURCE_VIEW_DESC* view) {
  require(handle && resource && sampling);
  if (view || sampling->flags & (CU_TRSF_SRGB | CU_TRSF_SEAMLESS_CUBEMAP)) {
    throw CudaError(CUDA_ERROR_NOT_SUPPORTED, "resource views, sRGB and seamless cube maps need a real GPU");
  }
  Texture texture = texture_over(*resource);
  texture.sampling = *sampling;
  *handle = add_object(std::move(texture), resource->resType);
}

void create_surface(CUsurfObject* handle, const CUDA_RESOURCE_DESC* resource) {
  require(handle && resource && resource->resType == CU_RESOURCE_TYPE_ARRAY);
  *handle = add_object(texture_over(*resource), resource->resType);
}

// Kernels that are already queued may still use it. Its number is free at once all the same, so that handles
// do not depend on timing; the next to take it waits for them.
void destroy_object(CUtexObject handle) {
  textures().objects.get(handle);
  auto& numbers = lasting<Numbers>();
  const std::lock_guard lock(numbers.mutex);
  require(handle > numbers.highest || numbers.free.insert(handle).second, CUDA_ERROR_INVALID_HANDLE);
  context().queue.submit({nullptr, [handle] {
                            if (textures().objects.find(handle)) textures().objects.remove(handle);
                          }});
}

}  // namespace

void bind_texture_entries(Driver& driver) {
  driver.cuArray3DCreate = entry<create_array>;
  driver.cuArray3DGetDescriptor = entry<describe_array>;
  driver.cuArrayDestroy = entry<destroy_array>;
  driver.cuMipmappedArrayCreate = entry<create_mipmap>;
  driver.cuMipmappedArrayGetLevel = entry<get_level>;
  driver.cuMipmappedArrayDestroy = entry<destroy_mipmap>;
  driver.cuTexObjectCreate = entry<create_texture>;
  driver.cuTexObjectDestroy = entry<destroy_object>;
  driver.cuSurfObjectCreate = entry<create_surface>;
  driver.cuSurfObjectDestroy = entry<destroy_object>;
}

}  // namespace dscuda::server::emulated
