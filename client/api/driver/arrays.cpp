// Arrays, textures, surfaces and tensor maps.
#include "client/api/driver/entry.h"

using namespace dscuda;
using namespace dscuda::client;

namespace {

template <class T, class Handle>
CUresult destroy_when_unused(Handle handle) {
  return entry([&](Api& api) {
    api.forbid_during_capture();
    const auto session = api.get<T>(handle)->session;
    session->synchronize();
    api.destroy<T>(handle);
  });
}

void create_view(Api& api, unsigned long long* handle, const CUDA_RESOURCE_DESC* resource,
                 const CUDA_TEXTURE_DESC* sampling, const CUDA_RESOURCE_VIEW_DESC* reinterpretation) {
  require(handle != nullptr);
  std::uint64_t own_handle = 0;
  const auto view = api.create<View>(&own_handle, needed(resource), sampling, reinterpretation);
  api.session().views()[{sampling != nullptr, view->device_handle}] = view;
  *handle = view->device_handle;
}

std::shared_ptr<View> view_of(Api& api, bool texture, std::uint64_t handle) {
  const auto found = api.session().views().find({texture, handle});
  require(found != api.session().views().end() && !found->second.expired());
  return found->second.lock();
}

CUresult destroy_view(bool texture, std::uint64_t handle) {
  return entry([&](Api& api) {
    if (handle == 0) return;
    api.session().backlog().drain();  // A held launch may use it.
    api.registry().drop(*view_of(api, texture, handle));
    api.session().views().erase({texture, handle});
  });
}

}  // namespace

DSCUDA_EXPORT CUresult cuArray3DCreate(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  return entry([&](Api& api) {
    api.forbid_during_capture();
    api.create<Array>(array, needed(shape));
  });
}

DSCUDA_EXPORT CUresult cuArrayCreate(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
  if (!shape) return CUDA_ERROR_INVALID_VALUE;
  const CUDA_ARRAY3D_DESCRIPTOR flat{shape->Width, shape->Height, 0, shape->Format, shape->NumChannels, 0};
  return cuArray3DCreate(array, &flat);
}

DSCUDA_EXPORT CUresult cuArray3DGetDescriptor(CUDA_ARRAY3D_DESCRIPTOR* shape, CUarray array) {
  return entry([&](Api& api) { needed(shape) = api.get<Array>(array)->shape; });
}

DSCUDA_EXPORT CUresult cuArrayGetDescriptor(CUDA_ARRAY_DESCRIPTOR* shape, CUarray array) {
  return entry([&](Api& api) {
    const CUDA_ARRAY3D_DESCRIPTOR whole = api.get<Array>(array)->shape;
    needed(shape) = {whole.Width, whole.Height, whole.Format, whole.NumChannels};
  });
}

DSCUDA_EXPORT CUresult cuArrayDestroy(CUarray array) { return destroy_when_unused<Array>(array); }

DSCUDA_EXPORT CUresult cuMipmappedArrayCreate(CUmipmappedArray* mipmap, const CUDA_ARRAY3D_DESCRIPTOR* shape,
                                              unsigned levels) {
  return entry([&](Api& api) {
    api.forbid_during_capture();
    api.create<Mipmap>(mipmap, needed(shape), levels);
  });
}

DSCUDA_EXPORT CUresult cuMipmappedArrayGetLevel(CUarray* array, CUmipmappedArray mipmap, unsigned level) {
  return entry([&](Api& api) { needed(array) = api.get<Mipmap>(mipmap)->level(level)->handle<CUarray>(); });
}

DSCUDA_EXPORT CUresult cuMipmappedArrayDestroy(CUmipmappedArray mipmap) {
  return destroy_when_unused<Mipmap>(mipmap);
}

DSCUDA_EXPORT CUresult cuTexObjectCreate(CUtexObject* texture, const CUDA_RESOURCE_DESC* resource,
                                         const CUDA_TEXTURE_DESC* sampling,
                                         const CUDA_RESOURCE_VIEW_DESC* view) {
  return entry([&](Api& api) { create_view(api, texture, resource, &needed(sampling), view); });
}

DSCUDA_EXPORT CUresult cuTexObjectDestroy(CUtexObject texture) { return destroy_view(true, texture); }

DSCUDA_EXPORT CUresult cuTexObjectGetResourceDesc(CUDA_RESOURCE_DESC* resource, CUtexObject texture) {
  return entry([&](Api& api) { needed(resource) = view_of(api, true, texture)->resource; });
}

DSCUDA_EXPORT CUresult cuTexObjectGetTextureDesc(CUDA_TEXTURE_DESC* sampling, CUtexObject texture) {
  return entry([&](Api& api) { needed(sampling) = *view_of(api, true, texture)->sampling; });
}

DSCUDA_EXPORT CUresult cuTexObjectGetResourceViewDesc(CUDA_RESOURCE_VIEW_DESC* view, CUtexObject texture) {
  return entry([&](Api& api) {
    const auto found = view_of(api, true, texture);
    require(found->reinterpretation.has_value());
    needed(view) = *found->reinterpretation;
  });
}

DSCUDA_EXPORT CUresult cuSurfObjectCreate(CUsurfObject* surface, const CUDA_RESOURCE_DESC* resource) {
  return entry([&](Api& api) { create_view(api, surface, resource, nullptr, nullptr); });
}

DSCUDA_EXPORT CUresult cuSurfObjectDestroy(CUsurfObject surface) { return destroy_view(false, surface); }

DSCUDA_EXPORT CUresult cuSurfObjectGetResourceDesc(CUDA_RESOURCE_DESC* resource, CUsurfObject surface) {
  return entry([&](Api& api) { needed(resource) = view_of(api, false, surface)->resource; });
}

DSCUDA_EXPORT CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank,
                                              void* address, const cuuint64_t* sizes,
                                              const cuuint64_t* strides, const cuuint32_t* box,
                                              const cuuint32_t* element_strides,
                                              CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                              CUtensorMapL2promotion promotion,
                                              CUtensorMapFloatOOBfill fill) {
  return entry([&](Api& api) {
    std::array<cuuint64_t, 5> all_strides{};  // The program gives one fewer than the rank.
    require(rank >= 1 && rank <= all_strides.size() && (strides || rank == 1));
    std::copy_n(strides, rank - 1, all_strides.begin());
    api.session().link().forward<calls::cuTensorMapEncodeTiled>(
        map, type, rank, api.session().address_for_kernels(address_of(address)), sizes, all_strides.data(),
        box, element_strides, interleave, swizzle, promotion, fill);
  });
}
