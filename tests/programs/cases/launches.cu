// Launch forms, arguments, function attributes, occupancy, and device printf.
#include <cooperative_groups.h>

#include "tests/programs/cases/runtime_cases.h"

__global__ void number_threads(int* out) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int i = ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[i] = i + 1;
}

CASE(three_dimensions) {
  constexpr int kThreads = 2 * 3 * 4 * 5 * 3 * 2;
  int* out = zeroed<int>(kThreads + 1);
  number_threads<<<dim3(2, 3, 4), dim3(5, 3, 2)>>>(out);
  const std::vector<int> got = download(out, kThreads + 1);
  for (int i = 0; i < kThreads; ++i) REQUIRE(got[i] == i + 1);
  REQUIRE(got[kThreads] == 0);
}

CASE(argument_array_is_read_during_the_call) {
  int *value = counter(), digit = 1;
  void* arguments[] = {&value, &digit};
  for (; digit <= 3; ++digit) OK(cudaLaunchKernel(append, 1, 1, arguments));
  REQUIRE(fetch(value) == 123);
}

CASE(extended_launch) {
  int* values = zeroed<int>(64);
  cudaLaunchAttribute priority = {};
  priority.id = cudaLaunchAttributePriority;
  cudaLaunchConfig_t config = {dim3(2), dim3(32), 0, new_stream(), &priority, 1};
  OK(cudaLaunchKernelEx(&config, add, values, 5));
  config.numAttrs = 0;
  OK(cudaLaunchKernelEx(&config, add, values, 1));
  REQUIRE(download(values, 64) == std::vector<int>(64, 6));
}

CASE(kernel_handle) {
  int *value = counter(), digit = 4;
  void* arguments[] = {&value, &digit};
  cudaKernel_t kernel;
  OK(cudaGetKernel(&kernel, append));
  OK(cudaLaunchKernel(static_cast<const void*>(kernel), 1, 1, arguments, 0, nullptr));
  REQUIRE(fetch(value) == 4);
}

__global__ void exchange_between_blocks(int* slots, int* out) {
  if (threadIdx.x == 0) slots[blockIdx.x] = 10 + blockIdx.x;
  cooperative_groups::this_grid().sync();
  if (threadIdx.x == 0) out[blockIdx.x] = slots[(blockIdx.x + 1) % gridDim.x];
}

CASE(cooperative) {
  REQUIRE(attribute(cudaDevAttrCooperativeLaunch));
  int *slots = zeroed<int>(2), *out = zeroed<int>(2);
  void* arguments[] = {&slots, &out};
  OK(cudaLaunchCooperativeKernel(exchange_between_blocks, 2, 32, arguments));
  REQUIRE(download(out, 2) == std::vector<int>({11, 10}));
}

CASE(cooperative_by_attribute) {
  int *slots = zeroed<int>(2), *out = zeroed<int>(2);
  cudaLaunchAttribute cooperative = {};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = 1;
  const cudaLaunchConfig_t config = {dim3(2), dim3(32), 0, nullptr, &cooperative, 1};
  OK(cudaLaunchKernelEx(&config, exchange_between_blocks, slots, out));
  REQUIRE(download(out, 2) == std::vector<int>({11, 10}));
}

CASE(cooperative_too_large) {
  int* slots = counter();
  void* arguments[] = {&slots, &slots};
  RETURNS(cudaLaunchCooperativeKernel(exchange_between_blocks, 1 << 20, 256, arguments),
          cudaErrorCooperativeLaunchTooLarge);
  OK(cudaDeviceSynchronize());
}

template <int kSize>
struct Blob {
  unsigned char bytes[kSize];
};

template <int kSize>
__global__ void spill(char, const __grid_constant__ Blob<kSize> blob, unsigned char* out) {
  for (int i = threadIdx.x; i < kSize; i += blockDim.x) out[i] = blob.bytes[i];
}

template <int kSize>
static void pass_blob() {
  const Bytes data = pattern(kSize);
  Blob<kSize> blob;
  std::memcpy(blob.bytes, data.data(), kSize);
  unsigned char* out = zeroed<unsigned char>(kSize);
  spill<<<1, 32>>>('x', blob, out);
  OK(cudaGetLastError());
  REQUIRE(download(out, kSize) == data);
}

CASE(argument_of_3_bytes) { pass_blob<3>(); }
CASE(argument_of_4001_bytes) { pass_blob<4001>(); }
CASE(argument_of_32000_bytes) { pass_blob<32000>(); }

struct Empty {};
struct alignas(16) Aligned {
  int value;
};
__global__ void odd_arguments(bool a, Empty, double b, short c, Aligned d, char e, double2 f,
                              long long* out) {
  *out = a + static_cast<long long>(b + f.y) + c + d.value + e;
}

CASE(arguments_of_mixed_alignment) {
  long long* out = zeroed<long long>(1);
  odd_arguments<<<1, 1>>>(true, {}, 20, -300, {4000}, 5, {0, 6e10}, out);
  REQUIRE(fetch(out) == 60000003726);
}

template <class Body>
__global__ void for_each_thread(Body body) {
  body(threadIdx.x);
}

CASE(lambda_argument) {
  int *out = zeroed<int>(4), factor = 3;
  for_each_thread<<<1, 4>>>([=] __device__(int i) { out[i] = factor * i; });
  REQUIRE(download(out, 4) == std::vector<int>({0, 3, 6, 9}));
}

CASE(many_queued_launches) {
  int* value = counter();
  for (int i = 0; i < 20000; ++i) add<<<1, 1>>>(value, i);
  REQUIRE(fetch(value) == 19999 * 10000);
}

__global__ void __launch_bounds__(128) reverse_in_static_shared(int* values) {
  __shared__ int staged[128];
  staged[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = staged[127 - threadIdx.x];
}

__global__ void use_dynamic_shared(int* out, int last) {
  extern __shared__ int words[];
  if (threadIdx.x == 1) words[last] = last;
  __syncthreads();
  if (threadIdx.x == 0) *out = words[last];
}

CASE(bad_shapes_fail_at_once_and_are_not_sticky) {
  int* value = zeroed<int>(2048);
  const dim3 shapes[][2] = {{0, 1}, {1, 0}, {1, 1025}, {1, {32, 32, 2}}, {1, {1, 1, 65}}, {{1, 65536}, 1}};
  for (const auto& shape : shapes) {
    add<<<shape[0], shape[1]>>>(value, 1);
    REQUIRE(cudaGetLastError() != cudaSuccess);
  }
  reverse_in_static_shared<<<1, 256>>>(value);
  REQUIRE(cudaGetLastError() != cudaSuccess);
  REQUIRE(cudaLaunchKernel(reinterpret_cast<const void*>(&load_kernels), 1, 1, nullptr, 0, nullptr) !=
          cudaSuccess);
  REQUIRE(fetch(value) == 0);
}

CASE(large_dynamic_shared_memory_needs_the_attribute) {
  constexpr int kBytes = 60 << 10;
  int* out = counter();
  use_dynamic_shared<<<1, 2, 400>>>(out, 99);
  REQUIRE(fetch(out) == 99);
  use_dynamic_shared<<<1, 2, kBytes>>>(out, kBytes / 4 - 1);
  RETURNS(cudaGetLastError(), cudaErrorInvalidValue);
  RETURNS(cudaFuncSetAttribute(use_dynamic_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 24),
          cudaErrorInvalidValue);
  OK(cudaFuncSetAttribute(use_dynamic_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes));
  use_dynamic_shared<<<1, 2, kBytes>>>(out, kBytes / 4 - 1);
  REQUIRE(fetch(out) == kBytes / 4 - 1);
  cudaFuncAttributes attributes;
  OK(cudaFuncGetAttributes(&attributes, use_dynamic_shared));
  REQUIRE(attributes.maxDynamicSharedSizeBytes == kBytes);
}

CASE(queued_launch_keeps_its_shared_memory_when_the_attribute_drops) {
  constexpr int kBytes = 60 << 10;
  int* out = counter();
  OK(cudaFuncSetAttribute(use_dynamic_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes));
  OK(cudaLaunchHostFunc(
      nullptr, [](void*) { let_stray_work_run(); }, nullptr));
  use_dynamic_shared<<<1, 2, kBytes>>>(out, kBytes / 4 - 1);
  OK(cudaFuncSetAttribute(use_dynamic_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024));
  REQUIRE(fetch(out) == kBytes / 4 - 1);
}

CASE(function_attributes) {
  cudaFuncAttributes attributes;
  OK(cudaFuncSetCacheConfig(reverse_in_static_shared, cudaFuncCachePreferShared));
  OK(cudaFuncSetAttribute(reverse_in_static_shared, cudaFuncAttributePreferredSharedMemoryCarveout, 50));
  OK(cudaFuncGetAttributes(&attributes, reverse_in_static_shared));
  REQUIRE(attributes.sharedSizeBytes == 512 && attributes.maxThreadsPerBlock == 128);
  REQUIRE(attributes.numRegs > 0 && attributes.ptxVersion >= 75 && attributes.preferredShmemCarveout == 50);
}

CASE(function_name_and_parameters) {
  const char* name;
  size_t offset, size;
  OK(cudaFuncGetName(&name, use_dynamic_shared));
  REQUIRE(std::strstr(name, "use_dynamic_shared"));
  OK(cudaFuncGetParamInfo(reinterpret_cast<const void*>(use_dynamic_shared), 1, &offset, &size));
  REQUIRE(offset == 8 && size == 4);
}

CASE(occupancy) {
  int light, heavy, grid, block;
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&light, use_dynamic_shared, 128, 0));
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&heavy, use_dynamic_shared, 128, 40 << 10));
  REQUIRE(heavy >= 1 && heavy <= light && light * 128 <= attribute(cudaDevAttrMaxThreadsPerMultiProcessor));
  REQUIRE(heavy * (40 << 10) <= attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor));
  OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, reverse_in_static_shared));
  REQUIRE(block >= 32 && block <= 128 && grid >= attribute(cudaDevAttrMultiProcessorCount));
}

__global__ void say(int number) { printf("device %d\n", number); }
__global__ void say_formats() {
  printf("%5d|%-4u|%#x|%lld|%c|%s|%.2f|%e|%%\n", -12, 7u, 255, -(1ll << 40), 'z', "text", 1.5f, 1e10);
}

CASE(printf_formats) {
  say_formats<<<1, 1>>>();
  OK(cudaDeviceSynchronize());
}

CASE(printf_keeps_its_place_among_host_output) {
  std::puts("host 1");
  say<<<1, 1>>>(2);
  say<<<1, 1>>>(3);
  OK(cudaDeviceSynchronize());
  std::puts("host 4");
  cudaStream_t stream = new_stream();
  say<<<1, 1, 0, stream>>>(5);
  OK(cudaStreamSynchronize(stream));
  std::puts("host 6");
  OK(cudaDeviceSynchronize());
}

CASE(printf_from_every_thread) {
  say<<<4, 250>>>(7);
  OK(cudaDeviceSynchronize());
}

SOLO_CASE(printf_is_flushed_by_reset) {
  say<<<1, 1>>>(8);
  OK(cudaDeviceReset());
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
