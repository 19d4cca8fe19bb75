// Choosing, configuring and resetting devices, and access between them.
#include <span>

#include "client/api/runtime/entry.h"
#include "client/api/runtime/twins.h"

using namespace dscuda::client::runtime;

namespace {

void set_flags(CUdevice device, unsigned flags) {
  const unsigned schedule = flags & cudaDeviceScheduleMask;
  require((flags & ~cudaDeviceMask) == 0 &&
          (schedule == cudaDeviceScheduleAuto || std::has_single_bit(schedule)));
  // Host memory can always be mapped, and a primary context does not take the flag.
  check(cuDevicePrimaryCtxSetFlags(device, flags & ~cudaDeviceMapHost));
}

}  // namespace

DSCUDA_EXPORT cudaError_t cudaGetDeviceCount(int* count) {
  return entry([&] {
    required(count) = 0;
    check(cuInit(0));
    return cuDeviceGetCount(count);
  });
}

DSCUDA_EXPORT cudaError_t cudaGetDevice(int* device) {
  return entry([&] { required(device) = current_device(); });
}

DSCUDA_EXPORT cudaError_t cudaSetDevice(int ordinal) {
  return entry([&] {
    const CUdevice device = device_at(ordinal);
    check(cuCtxSetCurrent(primary_context(device)));
    prefer_device(device);
  });
}

DSCUDA_EXPORT cudaError_t cudaInitDevice(int ordinal, unsigned device_flags, unsigned flags) {
  return entry([&] {
    const CUdevice device = device_at(ordinal);
    require((flags & ~cudaInitDeviceFlagsAreValid) == 0);
    if (flags != 0) set_flags(device, device_flags);
    primary_context(device);
  });
}

// A virtual GPU is never held exclusively by another process, so the first of the list is the one used.
DSCUDA_EXPORT cudaError_t cudaSetValidDevices(int* ordinals, int count) {
  return entry([&] {
    require(count == 0 || (count > 0 && ordinals != nullptr));
    for (const int ordinal : std::span(ordinals, count)) device_at(ordinal);
    prefer_device(count == 0 ? 0 : ordinals[0]);
  });
}

DSCUDA_EXPORT cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return entry([&] { set_flags(current_device(), flags); });
}

DSCUDA_EXPORT cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  return entry([&] {
    require(flags != nullptr);
    const CUdevice device = current_device();
    int active = 0;
    if (cuCtxGetFlags(flags) != CUDA_SUCCESS) check(cuDevicePrimaryCtxGetState(device, flags, &active));
    *flags |= cudaDeviceMapHost;
  });
}

DSCUDA_EXPORT cudaError_t cudaDeviceSynchronize() { return forward_to(cuCtxSynchronize); }

DSCUDA_EXPORT cudaError_t cudaDeviceReset() {
  return entry([] {
    check(cuDevicePrimaryCtxReset(current_device()));
    clear_last_error();
  });
}

DSCUDA_EXPORT cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  return forward_to(cuCtxGetLimit, value, twin(limit));
}

DSCUDA_EXPORT cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return forward_to(cuCtxSetLimit, twin(limit), value);
}

DSCUDA_EXPORT cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* config) {
  return forward_to(cuCtxGetCacheConfig, twin(config));
}

DSCUDA_EXPORT cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache config) {
  return forward_to(cuCtxSetCacheConfig, twin(config));
}

// Every GPU that CUDA 13 supports has banks of four bytes, and on those the setting has no effect.
DSCUDA_EXPORT cudaError_t cudaDeviceGetSharedMemConfig(cudaSharedMemConfig* config) {
  return in_context([&] { required(config) = cudaSharedMemBankSizeFourByte; });
}

DSCUDA_EXPORT cudaError_t cudaDeviceSetSharedMemConfig(cudaSharedMemConfig config) {
  return in_context([&] { require(static_cast<unsigned>(config) <= cudaSharedMemBankSizeEightByte); });
}

DSCUDA_EXPORT cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return forward_to(cuCtxGetStreamPriorityRange, least, greatest);
}

DSCUDA_EXPORT cudaError_t cudaCtxResetPersistingL2Cache() { return forward_to(cuCtxResetPersistingL2Cache); }

DSCUDA_EXPORT cudaError_t cudaDeviceGetPCIBusId(char* bus_id, int length, int ordinal) {
  return entry([&] { return cuDeviceGetPCIBusId(bus_id, length, device_at(ordinal)); });
}

DSCUDA_EXPORT cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* bus_id) {
  return entry([&] {
    check(cuInit(0));
    return cuDeviceGetByPCIBusId(device, bus_id);
  });
}

DSCUDA_EXPORT cudaError_t cudaDeviceCanAccessPeer(int* can_access, int ordinal, int peer) {
  return entry([&] { return cuDeviceCanAccessPeer(can_access, device_at(ordinal), device_at(peer)); });
}

DSCUDA_EXPORT cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return in_context([&] {
    require(peer != current_device(), cudaErrorInvalidDevice);
    return cuCtxEnablePeerAccess(primary_context(device_at(peer)), flags);
  });
}

DSCUDA_EXPORT cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  return in_context([&] { return cuCtxDisablePeerAccess(primary_context(device_at(peer))); });
}

DSCUDA_EXPORT cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr attribute, int source,
                                                    int destination) {
  return entry([&] {
    return cuDeviceGetP2PAttribute(value, twin(attribute), device_at(source), device_at(destination));
  });
}
