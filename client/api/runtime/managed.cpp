// Hints about where managed memory should live.
#include "client/api/runtime/entry.h"
#include "client/api/runtime/twins.h"

using namespace dscuda::client::runtime;

DSCUDA_EXPORT cudaError_t cudaMemAdvise(const void* pointer, size_t size, cudaMemoryAdvise advice,
                                        cudaMemLocation location) {
  return forward_to(cuMemAdvise, address_of(pointer), size, twin(advice), twin(location));
}

DSCUDA_EXPORT cudaError_t cudaMemPrefetchAsync(const void* pointer, size_t size, cudaMemLocation location,
                                               unsigned flags, cudaStream_t stream) {
  return forward_to(cuMemPrefetchAsync, address_of(pointer), size, twin(location), flags, stream);
}

DSCUDA_EXPORT cudaError_t cudaMemPrefetchBatchAsync(void** pointers, size_t* sizes, size_t count,
                                                    cudaMemLocation* locations, size_t* location_starts,
                                                    size_t location_count, unsigned long long flags,
                                                    cudaStream_t stream) {
  return forward_to(cuMemPrefetchBatchAsync, as_addresses(pointers), sizes, count, twin(locations),
                    location_starts, location_count, flags, stream);
}

DSCUDA_EXPORT cudaError_t cudaMemDiscardBatchAsync(void** pointers, size_t* sizes, size_t count,
                                                   unsigned long long flags, cudaStream_t stream) {
  return forward_to(cuMemDiscardBatchAsync, as_addresses(pointers), sizes, count, flags, stream);
}

DSCUDA_EXPORT cudaError_t cudaMemDiscardAndPrefetchBatchAsync(void** pointers, size_t* sizes, size_t count,
                                                              cudaMemLocation* locations,
                                                              size_t* location_starts, size_t location_count,
                                                              unsigned long long flags, cudaStream_t stream) {
  return forward_to(cuMemDiscardAndPrefetchBatchAsync, as_addresses(pointers), sizes, count, twin(locations),
                    location_starts, location_count, flags, stream);
}

DSCUDA_EXPORT cudaError_t cudaMemRangeGetAttribute(void* value, size_t value_size,
                                                   cudaMemRangeAttribute attribute, const void* pointer,
                                                   size_t size) {
  return forward_to(cuMemRangeGetAttribute, value, value_size, twin(attribute), address_of(pointer), size);
}

DSCUDA_EXPORT cudaError_t cudaMemRangeGetAttributes(void** values, size_t* value_sizes,
                                                    cudaMemRangeAttribute* attributes, size_t count,
                                                    const void* pointer, size_t size) {
  return forward_to(cuMemRangeGetAttributes, values, value_sizes, twin(attributes), count,
                    address_of(pointer), size);
}

DSCUDA_EXPORT cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream, void* pointer, size_t size,
                                                   unsigned flags) {
  return forward_to(cuStreamAttachMemAsync, stream, address_of(pointer), size, flags);
}
