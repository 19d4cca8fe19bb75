// Arrays, textures and surfaces.
#include "tests/programs/cases/runtime_cases.h"

static std::vector<float> ramp(size_t count) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = i;
  return values;
}

static cudaArray_t new_array(cudaExtent extent, unsigned flags = 0) {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaArray_t array;
  OK(cudaMalloc3DArray(&array, &format, extent, flags));
  return array;
}

// Each element holds its own index.
static cudaArray_t filled(cudaArray_t array, cudaExtent extent) {
  std::vector<float> values = ramp(extent.width * extent.height * extent.depth);
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = make_cudaPitchedPtr(values.data(), extent.width * sizeof(float), extent.width, extent.height);
  copy.dstArray = array;
  copy.extent = extent;
  copy.kind = cudaMemcpyHostToDevice;
  OK(cudaMemcpy3D(&copy));
  return array;
}

static cudaArray_t ramp_8_by_4(unsigned flags = 0) { return filled(new_array({8, 4, 0}, flags), {8, 4, 1}); }

static cudaResourceDesc resource_of(cudaArray_t array) {
  cudaResourceDesc resource = {};
  resource.resType = cudaResourceTypeArray;
  resource.res.array.array = array;
  return resource;
}

template <class T>
static cudaResourceDesc resource_of(const std::vector<T>& values) {
  cudaResourceDesc resource = {};
  resource.resType = cudaResourceTypeLinear;
  resource.res.linear = {upload(values), cudaCreateChannelDesc<T>(), values.size() * sizeof(T)};
  return resource;
}

static cudaTextureObject_t new_texture(const cudaResourceDesc& resource,
                                       const cudaTextureDesc& sampling = {}) {
  cudaTextureObject_t texture;
  OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  return texture;
}

template <class Expression>
__global__ void evaluate(Expression expression, float* out) {
  *out = expression();
}

template <class Expression>
static float on_gpu(Expression expression) {
  float* out = zeroed<float>(1);
  evaluate<<<1, 1>>>(expression, out);
  return fetch(out);
}
#define ON_GPU(...) on_gpu([=] __device__() -> float { return __VA_ARGS__; })

CASE(linear_fetch) {
  const cudaTextureObject_t texture = new_texture(resource_of(ramp(100)));
  const float inside = ON_GPU(tex1Dfetch<float>(texture, 99)),
              outside = ON_GPU(tex1Dfetch<float>(texture, 1000));
  REQUIRE(inside == 99 && outside == 0);
  OK(cudaDestroyTextureObject(texture));
}

CASE(linear_fetch_of_vectors) {
  const cudaTextureObject_t texture =
      new_texture(resource_of(std::vector<int4>{{1, 2, 3, 4}, {5, 6, -7, 8}}));
  const float got = ON_GPU(tex1Dfetch<int4>(texture, 1).z);
  REQUIRE(got == -7);
}

CASE(linear_fetch_normalized) {
  cudaTextureDesc sampling = {};
  sampling.readMode = cudaReadModeNormalizedFloat;
  const cudaTextureObject_t texture = new_texture(resource_of(Bytes{0, 255}), sampling);
  const float got = ON_GPU(tex1Dfetch<float>(texture, 1));
  REQUIRE(got == 1);
}

CASE(linear_handles_stored_in_device_memory) {
  const cudaTextureObject_t* textures = upload(std::vector<cudaTextureObject_t>{
      new_texture(resource_of(ramp(4))), new_texture(resource_of(std::vector<float>{50}))});
  const float got = ON_GPU(tex1Dfetch<float>(textures[0], 3) + tex1Dfetch<float>(textures[1], 0));
  REQUIRE(got == 53);
}

CASE(linear_descriptions_read_back) {
  const cudaResourceDesc given = resource_of(ramp(16));
  const cudaTextureObject_t texture = new_texture(given);
  cudaResourceDesc resource;
  cudaTextureDesc sampling;
  OK(cudaGetTextureObjectResourceDesc(&resource, texture));
  OK(cudaGetTextureObjectTextureDesc(&sampling, texture));
  REQUIRE(resource.resType == cudaResourceTypeLinear &&
          resource.res.linear.devPtr == given.res.linear.devPtr);
  REQUIRE(resource.res.linear.sizeInBytes == 64 && resource.res.linear.desc.f == cudaChannelFormatKindFloat);
  REQUIRE(sampling.filterMode == cudaFilterModePoint && sampling.readMode == cudaReadModeElementType);
}

CASE(array_description) {
  const cudaChannelFormatDesc given = cudaCreateChannelDesc<ushort2>();
  cudaChannelFormatDesc format;
  cudaArray_t array;
  cudaExtent extent;
  unsigned flags;
  OK(cudaMallocArray(&array, &given, 33, 7, cudaArraySurfaceLoadStore));
  OK(cudaArrayGetInfo(&format, &extent, &flags, array));
  REQUIRE(format.x == 16 && format.y == 16 && format.z == 0 && format.f == cudaChannelFormatKindUnsigned);
  REQUIRE(extent.width == 33 && extent.height == 7 && extent.depth == 0 &&
          flags == cudaArraySurfaceLoadStore);
  OK(cudaFreeArray(array));
}

CASE(array_errors) {
  const cudaChannelFormatDesc odd = {7, 0, 0, 0, cudaChannelFormatKindFloat};
  cudaArray_t array;
  float row[9] = {};
  RETURNS(cudaMallocArray(&array, &odd, 8, 8), cudaErrorInvalidChannelDescriptor);
  RETURNS(cudaMemcpy2DToArray(ramp_8_by_4(), 0, 0, row, sizeof row, sizeof row, 1, cudaMemcpyHostToDevice),
          cudaErrorInvalidValue);
  OK(cudaDeviceSynchronize());
}

CASE(array_rectangles) {
  cudaArray_t first = ramp_8_by_4(), second = ramp_8_by_4();
  float *device = upload(std::vector<float>{-1}), *got = pinned<float>(4);
  OK(cudaMemcpy2DArrayToArray(second, 0, 0, first, 3 * 4, 2, 2 * 4, 2));
  OK(cudaMemcpy2DToArray(second, 4, 1, device, 4, 4, 1, cudaMemcpyDeviceToDevice));
  OK(cudaMemcpy2DFromArrayAsync(got, 8, second, 0, 0, 8, 2, cudaMemcpyDeviceToHost));
  OK(cudaDeviceSynchronize());
  REQUIRE(got[0] == 19 && got[1] == 20 && got[2] == 27 && got[3] == -1);
}

CASE(array_box) {
  std::vector<float> got(4);
  cudaMemcpy3DParms copy = {};
  copy.srcArray = filled(new_array({5, 4, 3}), {5, 4, 3});
  copy.srcPos = {2, 3, 1};
  copy.dstPtr = make_cudaPitchedPtr(got.data(), 8, 2, 1);
  copy.extent = {2, 1, 2};
  copy.kind = cudaMemcpyDeviceToHost;
  OK(cudaMemcpy3D(&copy));
  REQUIRE(got == std::vector<float>({37, 38, 57, 58}));
}

CASE(array_large) {
  constexpr size_t kWidth = 2001, kHeight = 1100, kRow = kWidth * sizeof(float);
  cudaArray_t array = filled(new_array({kWidth, kHeight, 0}), {kWidth, kHeight, 1});
  std::vector<float> got(kWidth * kHeight);
  OK(cudaMemcpy2DFromArray(got.data(), kRow, array, 0, 0, kRow, kHeight, cudaMemcpyDeviceToHost));
  REQUIRE(got == ramp(got.size()));
}

CASE(sampled_point_and_clamp) {
  cudaTextureDesc sampling = {};
  sampling.addressMode[0] = sampling.addressMode[1] = cudaAddressModeClamp;
  const cudaTextureObject_t texture = new_texture(resource_of(ramp_8_by_4()), sampling);
  const float inside = ON_GPU(tex2D<float>(texture, 3.5f, 2.5f)),
              outside = ON_GPU(tex2D<float>(texture, 99, 99));
  REQUIRE(inside == 19 && outside == 31);
}

CASE(sampled_linear_filter_and_wrap) {
  cudaTextureDesc sampling = {};
  sampling.filterMode = cudaFilterModeLinear;
  sampling.normalizedCoords = 1;
  const cudaTextureObject_t texture = new_texture(resource_of(ramp_8_by_4()), sampling);
  const float got = ON_GPU(tex2D<float>(texture, 1.25f, 0.125f));
  REQUIRE(got == 1.5f);
}

CASE(sampled_volume) {
  const cudaTextureObject_t texture = new_texture(resource_of(filled(new_array({5, 4, 3}), {5, 4, 3})));
  const float got = ON_GPU(tex3D<float>(texture, 1.5f, 2.5f, 2.5f));
  REQUIRE(got == 51);
}

CASE(sampled_layers) {
  const cudaTextureObject_t texture =
      new_texture(resource_of(filled(new_array({5, 4, 3}, cudaArrayLayered), {5, 4, 3})));
  const float got = ON_GPU(tex2DLayered<float>(texture, 1.5f, 2.5f, 1));
  REQUIRE(got == 31);
}

CASE(sampled_pitched_memory) {
  cudaResourceDesc resource = {};
  resource.resType = cudaResourceTypePitch2D;
  resource.res.pitch2D = {upload(ramp(128 * 3)), cudaCreateChannelDesc<float>(), 100, 3, 512};
  const cudaTextureObject_t texture = new_texture(resource);
  const float got = ON_GPU(tex2D<float>(texture, 5.5f, 2.5f));
  REQUIRE(got == 261);
}

CASE(sampled_mipmap_level) {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc resource = {};
  cudaArray_t level;
  resource.resType = cudaResourceTypeMipmappedArray;
  OK(cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &format, {8, 8, 0}, 2));
  OK(cudaGetMipmappedArrayLevel(&level, resource.res.mipmap.mipmap, 1));
  filled(level, {4, 4, 1});
  cudaTextureDesc sampling = {};
  sampling.normalizedCoords = 1;
  sampling.maxMipmapLevelClamp = 1;
  const cudaTextureObject_t texture = new_texture(resource, sampling);
  const float got = ON_GPU(tex2DLod<float>(texture, 0.375f, 0.625f, 1));
  REQUIRE(got == 9);
  OK(cudaDestroyTextureObject(texture));
  OK(cudaFreeMipmappedArray(resource.res.mipmap.mipmap));
}

__global__ void negate_surface(cudaSurfaceObject_t surface) {
  const int x = threadIdx.x * sizeof(float), y = threadIdx.y;
  surf2Dwrite(-surf2Dread<float>(surface, x, y), surface, x, y);
}

CASE(sampled_surface) {
  cudaArray_t array = ramp_8_by_4(cudaArraySurfaceLoadStore);
  const cudaResourceDesc resource = resource_of(array);
  cudaSurfaceObject_t surface;
  float got[32];
  OK(cudaCreateSurfaceObject(&surface, &resource));
  negate_surface<<<1, dim3(8, 4)>>>(surface);
  OK(cudaMemcpy2DFromArray(got, 32, array, 0, 0, 32, 4, cudaMemcpyDeviceToHost));
  for (int i = 0; i < 32; ++i) REQUIRE(got[i] == -i);
  OK(cudaDestroySurfaceObject(surface));
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
