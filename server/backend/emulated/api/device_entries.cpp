// Devices, the context and its limits.
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "server/backend/emulated/api/context.h"
#include "server/backend/emulated/device/specification.h"

namespace dscuda::server::emulated {
namespace {

struct Settings {
  std::atomic<unsigned> device_count = 0;
  std::atomic<CUfunc_cache> cache_preference = CU_FUNC_CACHE_PREFER_NONE;
  // Only reported back: stacks grow on demand, and printf is not buffered.
  std::atomic<std::size_t> limits[CU_LIMIT_PERSISTING_L2_CACHE_SIZE + 1] = {kKiB, kMiB, 0, 2, 2048, 64, 0};
};

Settings& settings() { return lasting<Settings>(); }

void check_device(CUdevice device) {
  require(static_cast<unsigned>(device) < settings().device_count, CUDA_ERROR_INVALID_DEVICE);
}

void initialize(unsigned flags) {
  require(flags == 0);
  require(settings().device_count > 0, CUDA_ERROR_NO_DEVICE);
}

void get_version(int* version) { output(version) = CUDA_VERSION; }

void get_error_name(CUresult status, const char** name) {
#define DSCUDA_NAME(status) \
  { status, #status }
  static constexpr std::pair<CUresult, const char*> kNames[] = {
      DSCUDA_NAME(CUDA_SUCCESS),
      DSCUDA_NAME(CUDA_ERROR_INVALID_VALUE),
      DSCUDA_NAME(CUDA_ERROR_OUT_OF_MEMORY),
      DSCUDA_NAME(CUDA_ERROR_NO_DEVICE),
      DSCUDA_NAME(CUDA_ERROR_INVALID_DEVICE),
      DSCUDA_NAME(CUDA_ERROR_INVALID_IMAGE),
      DSCUDA_NAME(CUDA_ERROR_INVALID_CONTEXT),
      DSCUDA_NAME(CUDA_ERROR_NO_BINARY_FOR_GPU),
      DSCUDA_NAME(CUDA_ERROR_UNSUPPORTED_LIMIT),
      DSCUDA_NAME(CUDA_ERROR_INVALID_PTX),
      DSCUDA_NAME(CUDA_ERROR_INVALID_HANDLE),
      DSCUDA_NAME(CUDA_ERROR_ILLEGAL_STATE),
      DSCUDA_NAME(CUDA_ERROR_NOT_FOUND),
      DSCUDA_NAME(CUDA_ERROR_NOT_READY),
      DSCUDA_NAME(CUDA_ERROR_ILLEGAL_ADDRESS),
      DSCUDA_NAME(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES),
      DSCUDA_NAME(CUDA_ERROR_ASSERT),
      DSCUDA_NAME(CUDA_ERROR_ILLEGAL_INSTRUCTION),
      DSCUDA_NAME(CUDA_ERROR_MISALIGNED_ADDRESS),
      DSCUDA_NAME(CUDA_ERROR_INVALID_PC),
      DSCUDA_NAME(CUDA_ERROR_LAUNCH_FAILED),
      DSCUDA_NAME(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE),
      DSCUDA_NAME(CUDA_ERROR_NOT_SUPPORTED),
      DSCUDA_NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
      DSCUDA_NAME(CUDA_ERROR_UNKNOWN)};
#undef DSCUDA_NAME
  output(name) = nullptr;
  for (const auto& known : kNames) {
    if (known.first == status) *name = known.second;
  }
  require(*name != nullptr);
}

void get_count(int* count) { output(count) = static_cast<int>(settings().device_count); }

void get_device(CUdevice* device, int ordinal) {
  check_device(ordinal);
  output(device) = ordinal;
}

void get_name(char* name, int size, CUdevice device) {
  check_device(device);
  require(name && size > 0);
  std::snprintf(name, size, "DS-CUDA emulated device (CPU)");
}

void get_uuid(CUuuid* uuid, CUdevice device) {
  check_device(device);
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  const std::size_t node = std::hash<std::string_view>()(host);
  char* bytes = output(uuid).bytes;
  std::snprintf(bytes, 8, "EMU");
  std::memcpy(bytes + 4, &node, 8);
  std::memcpy(bytes + 12, &device, 4);
}

void get_total_memory(std::size_t* bytes, CUdevice device) {
  check_device(device);
  output(bytes) = total_memory();
}

void get_attribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  check_device(device);
  output(value) = device_attribute(attribute, device);
}

void get_linear_texture_width(std::size_t* width, CUarray_format, unsigned, CUdevice device) {
  check_device(device);
  output(width) = kMaxLinearTextureWidth;
}

CUcontext context_handle() { return reinterpret_cast<CUcontext>(&context()); }

void retain_context(CUcontext* handle, CUdevice device) {
  check_device(device);
  output(handle) = context_handle();
}

void set_current(CUcontext handle) {
  require(!handle || handle == context_handle(), CUDA_ERROR_INVALID_CONTEXT);
}

void synchronize() { context().queue.synchronize(nullptr); }

std::atomic<std::size_t>& stored_limit(CUlimit limit) {
  require(static_cast<std::size_t>(limit) < std::size(settings().limits), CUDA_ERROR_UNSUPPORTED_LIMIT);
  return settings().limits[limit];
}

void get_limit(std::size_t* value, CUlimit limit) {
  output(value) = limit == CU_LIMIT_MALLOC_HEAP_SIZE ? context().heap.capacity() : stored_limit(limit).load();
}

void set_limit(CUlimit limit, std::size_t value) {
  if (limit == CU_LIMIT_MALLOC_HEAP_SIZE)
    return context().queue.run_alone([&] { context().heap.set_capacity(value); });
  require(limit != CU_LIMIT_STACK_SIZE || value <= kMaxLocalBytes);
  stored_limit(limit) = value;
}

void get_priority_range(int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = -5;
}

void get_cache_preference(CUfunc_cache* preference) { output(preference) = settings().cache_preference; }

void set_cache_preference(CUfunc_cache preference) {
  require(static_cast<unsigned>(preference) <= CU_FUNC_CACHE_PREFER_EQUAL);
  settings().cache_preference = preference;
}

void reset_persisting_cache() { context().queue.check_health(); }

}  // namespace

void bind_device_entries(Driver& driver, unsigned device_count) {
  settings().device_count = device_count;
  driver.cuInit = entry<initialize>;
  driver.cuDriverGetVersion = entry<get_version>;
  driver.cuGetErrorName = entry<get_error_name>;
  driver.cuDeviceGetCount = entry<get_count>;
  driver.cuDeviceGet = entry<get_device>;
  driver.cuDeviceGetName = entry<get_name>;
  driver.cuDeviceGetUuid = entry<get_uuid>;
  driver.cuDeviceTotalMem = entry<get_total_memory>;
  driver.cuDeviceGetAttribute = entry<get_attribute>;
  driver.cuDeviceGetTexture1DLinearMaxWidth = entry<get_linear_texture_width>;
  driver.cuDevicePrimaryCtxRetain = entry<retain_context>;
  driver.cuCtxSetCurrent = entry<set_current>;
  driver.cuCtxSynchronize = entry<synchronize>;
  driver.cuCtxGetLimit = entry<get_limit>;
  driver.cuCtxSetLimit = entry<set_limit>;
  driver.cuCtxGetStreamPriorityRange = entry<get_priority_range>;
  driver.cuCtxGetCacheConfig = entry<get_cache_preference>;
  driver.cuCtxSetCacheConfig = entry<set_cache_preference>;
  driver.cuCtxResetPersistingL2Cache = entry<reset_persisting_cache>;
}

}  // namespace dscuda::server::emulated
