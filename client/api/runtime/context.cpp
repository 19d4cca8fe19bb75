#include "client/api/runtime/context.h"

#include <atomic>
#include <optional>
#include <vector>

#include "client/core/boundary.h"

namespace dscuda::client::runtime {
namespace {

thread_local CUdevice preferred_device = 0;
thread_local CUcontext last_used = nullptr;

int device_count() {
  int count = 0;
  check(cuInit(0));
  check(cuDeviceGetCount(&count));
  return count;
}

// By device; null where the runtime has no hold yet.
std::vector<std::atomic<CUcontext>>& held_primaries() {
  static auto* contexts = new std::vector<std::atomic<CUcontext>>(device_count());
  return *contexts;
}

// Unlike cuCtxGetDevice, this also answers for a context that was reset.
std::optional<CUdevice> device_of_primary(CUcontext context) {
  const auto& held = held_primaries();
  for (size_t device = 0; device < held.size(); ++device) {
    if (held[device] == context) return static_cast<CUdevice>(device);
  }
  return std::nullopt;
}

bool primary_is_active(CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  check(cuDevicePrimaryCtxGetState(device, &flags, &active));
  return active != 0;
}

CUcontext context_if_any() {
  CUcontext context = nullptr;
  return cuCtxGetCurrent(&context) == CUDA_SUCCESS ? context : nullptr;
}

// A primary context that the program made current must outlive the program's own hold on it.
void hold_if_primary(CUcontext context) {
  CUdevice device = 0;
  if (device_of_primary(context) || cuCtxGetDevice(&device) != CUDA_SUCCESS) return;
  if (primary_is_active(device)) primary_context(device);
}

}  // namespace

CUdevice device_at(int ordinal) {
  require(device_count() > ordinal && ordinal >= 0, CUDA_ERROR_INVALID_DEVICE);
  return ordinal;
}

CUdevice current_device() {
  CUcontext context = context_if_any();
  if (!context) return device_at(preferred_device);
  CUdevice device = 0;
  const CUresult status = cuCtxGetDevice(&device);
  if (status == CUDA_SUCCESS) return device;
  if (const auto primary = device_of_primary(context)) return *primary;
  throw CudaError(status);
}

CUcontext primary_context(CUdevice device) {
  std::atomic<CUcontext>& held = held_primaries().at(device);
  CUcontext context = held;
  if (!context || !primary_is_active(device)) {
    check(cuDevicePrimaryCtxRetain(&context, device));
    held = context;
  }
  return context;
}

CUcontext current_context() {
  CUcontext context = context_if_any();
  if (!context) {
    context = primary_context(device_at(preferred_device));
    check(cuCtxSetCurrent(context));
  } else if (context != last_used) {
    hold_if_primary(context);
  }
  return last_used = context;
}

void prefer_device(CUdevice device) { preferred_device = device; }

bool restart_current_context() noexcept {
  bool restarted = false;
  guarded([&] {
    CUcontext context = context_if_any();
    const auto device = context ? device_of_primary(context) : std::nullopt;
    if (!device) return;
    // Another thread may have started it first; the caller's second attempt is due either way.
    check(cuCtxSetCurrent(primary_context(*device)));
    restarted = true;
  });
  return restarted;
}

}  // namespace dscuda::client::runtime
