// The pools behind stream-ordered allocation, and the one behind graphs' allocations.
#include "client/api/runtime/entry.h"
#include "client/api/runtime/twins.h"

using namespace dscuda::client::runtime;

DSCUDA_EXPORT cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return forward_to(cuMemPoolCreate, pool, twin(properties));
}

DSCUDA_EXPORT cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  return forward_to(cuMemPoolDestroy, pool);
}

DSCUDA_EXPORT cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t bytes_to_keep) {
  return forward_to(cuMemPoolTrimTo, pool, bytes_to_keep);
}

DSCUDA_EXPORT cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute,
                                                  void* value) {
  return forward_to(cuMemPoolGetAttribute, pool, twin(attribute), value);
}

DSCUDA_EXPORT cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute,
                                                  void* value) {
  return forward_to(cuMemPoolSetAttribute, pool, twin(attribute), value);
}

DSCUDA_EXPORT cudaError_t cudaMemPoolGetAccess(cudaMemAccessFlags* flags, cudaMemPool_t pool,
                                               cudaMemLocation* location) {
  return forward_to(cuMemPoolGetAccess, twin(flags), pool, twin(location));
}

DSCUDA_EXPORT cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc* grants,
                                               size_t count) {
  return forward_to(cuMemPoolSetAccess, pool, twin(grants), count);
}

DSCUDA_EXPORT cudaError_t cudaMemGetDefaultMemPool(cudaMemPool_t* pool, cudaMemLocation* location,
                                                   cudaMemAllocationType type) {
  return forward_to(cuMemGetDefaultMemPool, pool, twin(location), twin(type));
}

DSCUDA_EXPORT cudaError_t cudaMemGetMemPool(cudaMemPool_t* pool, cudaMemLocation* location,
                                            cudaMemAllocationType type) {
  return forward_to(cuMemGetMemPool, pool, twin(location), twin(type));
}

DSCUDA_EXPORT cudaError_t cudaMemSetMemPool(cudaMemLocation* location, cudaMemAllocationType type,
                                            cudaMemPool_t pool) {
  return forward_to(cuMemSetMemPool, twin(location), twin(type), pool);
}

DSCUDA_EXPORT cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int ordinal) {
  return entry([&] { return cuDeviceGetDefaultMemPool(pool, device_at(ordinal)); });
}

DSCUDA_EXPORT cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int ordinal) {
  return entry([&] { return cuDeviceGetMemPool(pool, device_at(ordinal)); });
}

DSCUDA_EXPORT cudaError_t cudaDeviceSetMemPool(int ordinal, cudaMemPool_t pool) {
  return entry([&] { return cuDeviceSetMemPool(device_at(ordinal), pool); });
}

DSCUDA_EXPORT cudaError_t cudaDeviceGraphMemTrim(int ordinal) {
  return entry([&] { return cuDeviceGraphMemTrim(device_at(ordinal)); });
}

DSCUDA_EXPORT cudaError_t cudaDeviceGetGraphMemAttribute(int ordinal, cudaGraphMemAttributeType attribute,
                                                         void* value) {
  return entry([&] { return cuDeviceGetGraphMemAttribute(device_at(ordinal), twin(attribute), value); });
}

DSCUDA_EXPORT cudaError_t cudaDeviceSetGraphMemAttribute(int ordinal, cudaGraphMemAttributeType attribute,
                                                         void* value) {
  return entry([&] { return cuDeviceSetGraphMemAttribute(device_at(ordinal), twin(attribute), value); });
}
