// Arrays and mipmapped arrays.
#include "client/api/runtime/array_format.h"
#include "client/api/runtime/entry.h"
#include "client/api/runtime/twins.h"

using namespace dscuda::client::runtime;

namespace {

CUDA_ARRAY3D_DESCRIPTOR describe_array(const cudaChannelFormatDesc* channels, cudaExtent extent,
                                       unsigned flags) {
  const ArrayFormat format = to_driver(required(channels));
  return {extent.width, extent.height, extent.depth, format.format, format.channels, flags};
}

}  // namespace

DSCUDA_EXPORT cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w,
                                                          cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}

DSCUDA_EXPORT cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* channels,
                                          size_t width, size_t height, unsigned flags) {
  if ((flags & (cudaArrayLayered | cudaArrayCubemap)) != 0) return record(cudaErrorInvalidValue);
  return cudaMalloc3DArray(array, channels, {width, height, 0}, flags);
}

DSCUDA_EXPORT cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* channels,
                                            cudaExtent extent, unsigned flags) {
  return in_context([&] {
    required(array) = nullptr;
    const CUDA_ARRAY3D_DESCRIPTOR descriptor = describe_array(channels, extent, flags);
    return cuArray3DCreate(twin(array), &descriptor);
  });
}

DSCUDA_EXPORT cudaError_t cudaMallocMipmappedArray(cudaMipmappedArray_t* mipmap,
                                                   const cudaChannelFormatDesc* channels, cudaExtent extent,
                                                   unsigned levels, unsigned flags) {
  return in_context([&] {
    required(mipmap) = nullptr;
    const CUDA_ARRAY3D_DESCRIPTOR descriptor = describe_array(channels, extent, flags);
    return cuMipmappedArrayCreate(twin(mipmap), &descriptor, levels);
  });
}

DSCUDA_EXPORT cudaError_t cudaFreeArray(cudaArray_t array) {
  return in_context([&] { return array ? cuArrayDestroy(twin(array)) : CUDA_SUCCESS; });
}

DSCUDA_EXPORT cudaError_t cudaFreeMipmappedArray(cudaMipmappedArray_t mipmap) {
  return in_context([&] { return mipmap ? cuMipmappedArrayDestroy(twin(mipmap)) : CUDA_SUCCESS; });
}

DSCUDA_EXPORT cudaError_t cudaGetMipmappedArrayLevel(cudaArray_t* array, cudaMipmappedArray_const_t mipmap,
                                                     unsigned level) {
  return forward_to(cuMipmappedArrayGetLevel, twin(array), twin(mipmap), level);
}

DSCUDA_EXPORT cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc* channels, cudaExtent* extent,
                                           unsigned* flags, cudaArray_t array) {
  return in_context([&] {
    const CUDA_ARRAY3D_DESCRIPTOR descriptor = descriptor_of(twin(array));
    if (channels) *channels = to_runtime(ArrayFormat{descriptor.Format, descriptor.NumChannels});
    if (extent) *extent = {descriptor.Width, descriptor.Height, descriptor.Depth};
    if (flags) *flags = descriptor.Flags;
  });
}

DSCUDA_EXPORT cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* channels, cudaArray_const_t array) {
  if (!channels) return record(cudaErrorInvalidValue);
  return cudaArrayGetInfo(channels, nullptr, nullptr, const_cast<cudaArray_t>(array));
}
