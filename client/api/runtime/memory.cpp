// Device, pinned, managed and stream-ordered allocations, and what a pointer points to.
#include <iterator>

#include "client/api/runtime/entry.h"
#include "client/api/runtime/registry.h"
#include "client/api/runtime/twins.h"

using namespace dscuda::client::runtime;

namespace {

// Where the driver refuses a request for no bytes, the runtime answers with a null pointer.
template <class Allocate>
cudaError_t allocate(void** pointer, bool empty, const Allocate& from_driver) {
  return in_context([&] {
    required(pointer) = nullptr;
    return empty ? CUDA_SUCCESS : from_driver();
  });
}

// The smallest that the driver takes. It has no bearing on the pitch.
constexpr unsigned kPitchElementSize = 4;

cudaPointerAttributes attributes_of(const void* pointer) {
  unsigned type = 0;
  unsigned managed = 0;
  cudaPointerAttributes found{};
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                 CU_POINTER_ATTRIBUTE_HOST_POINTER};
  void* values[] = {&type, &managed, &found.device, &found.devicePointer, &found.hostPointer};
  check(cuPointerGetAttributes(std::size(names), names, values, address_of(pointer)));
  if (type == 0) {
    return {.type = cudaMemoryTypeUnregistered,
            .device = cudaInvalidDeviceId,
            .hostPointer = const_cast<void*>(pointer)};
  }
  found.type = type == CU_MEMORYTYPE_HOST ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
  if (managed != 0) found.type = cudaMemoryTypeManaged;
  return found;
}

}  // namespace

DSCUDA_EXPORT cudaError_t cudaMalloc(void** pointer, size_t size) {
  return allocate(pointer, size == 0, [&] { return cuMemAlloc(as_addresses(pointer), size); });
}

DSCUDA_EXPORT cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  if (!pitch) return record(cudaErrorInvalidValue);
  *pitch = 0;
  return allocate(pointer, width == 0 || height == 0, [&] {
    return cuMemAllocPitch(as_addresses(pointer), pitch, width, height, kPitchElementSize);
  });
}

DSCUDA_EXPORT cudaError_t cudaMalloc3D(cudaPitchedPtr* pitched, cudaExtent extent) {
  size_t rows = 0;
  if (!pitched) return record(cudaErrorInvalidValue);
  if (__builtin_mul_overflow(extent.height, extent.depth, &rows)) return record(cudaErrorMemoryAllocation);
  pitched->xsize = extent.width;
  pitched->ysize = extent.height;
  return cudaMallocPitch(&pitched->ptr, &pitched->pitch, extent.width, rows);
}

DSCUDA_EXPORT cudaError_t cudaMallocManaged(void** pointer, size_t size, unsigned flags) {
  return allocate(pointer, size == 0, [&] { return cuMemAllocManaged(as_addresses(pointer), size, flags); });
}

DSCUDA_EXPORT cudaError_t cudaFree(void* pointer) { return forward_to(cuMemFree, address_of(pointer)); }

DSCUDA_EXPORT cudaError_t cudaMallocAsync(void** pointer, size_t size, cudaStream_t stream) {
  return allocate(pointer, size == 0, [&] { return cuMemAllocAsync(as_addresses(pointer), size, stream); });
}

DSCUDA_EXPORT cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t size, cudaMemPool_t pool,
                                                  cudaStream_t stream) {
  return allocate(pointer, size == 0,
                  [&] { return cuMemAllocFromPoolAsync(as_addresses(pointer), size, pool, stream); });
}

DSCUDA_EXPORT cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return in_context([&] { return pointer ? cuMemFreeAsync(address_of(pointer), stream) : CUDA_SUCCESS; });
}

DSCUDA_EXPORT cudaError_t cudaMallocHost(void** pointer, size_t size) {
  return cudaHostAlloc(pointer, size, cudaHostAllocDefault);
}

DSCUDA_EXPORT cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned flags) {
  return allocate(pointer, size == 0, [&] { return cuMemHostAlloc(pointer, size, flags); });
}

DSCUDA_EXPORT cudaError_t cudaFreeHost(void* pointer) {
  return in_context([&] { return pointer ? cuMemFreeHost(pointer) : CUDA_SUCCESS; });
}

DSCUDA_EXPORT cudaError_t cudaHostRegister(void* pointer, size_t size, unsigned flags) {
  return forward_to(cuMemHostRegister, pointer, size, flags);
}

DSCUDA_EXPORT cudaError_t cudaHostUnregister(void* pointer) {
  return forward_to(cuMemHostUnregister, pointer);
}

DSCUDA_EXPORT cudaError_t cudaHostGetDevicePointer(void** device_pointer, void* host_pointer,
                                                   unsigned flags) {
  return forward_to(cuMemHostGetDevicePointer, as_addresses(device_pointer), host_pointer, flags);
}

DSCUDA_EXPORT cudaError_t cudaHostGetFlags(unsigned* flags, void* pointer) {
  return forward_to(cuMemHostGetFlags, flags, pointer);
}

DSCUDA_EXPORT cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return forward_to(cuMemGetInfo, free, total);
}

DSCUDA_EXPORT cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return entry([&] {
    check(cuInit(0));
    required(attributes) = attributes_of(pointer);
  });
}

DSCUDA_EXPORT cudaError_t cudaGetSymbolAddress(void** pointer, const void* symbol) {
  return in_context([&] { required(pointer) = pointer_to(variable_of(symbol).address); });
}

DSCUDA_EXPORT cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
  return in_context([&] { required(size) = variable_of(symbol).size; });
}
