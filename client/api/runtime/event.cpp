// Events.
#include "client/api/runtime/entry.h"

using namespace dscuda::client::runtime;

DSCUDA_EXPORT cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return forward_to(cuEventCreate, event, CU_EVENT_DEFAULT);
}

DSCUDA_EXPORT cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return forward_to(cuEventCreate, event, flags);
}

DSCUDA_EXPORT cudaError_t cudaEventDestroy(cudaEvent_t event) { return forward_to(cuEventDestroy, event); }

DSCUDA_EXPORT cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return forward_to(cuEventRecord, event, stream);
}

DSCUDA_EXPORT cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return forward_to(cuEventRecordWithFlags, event, stream, flags);
}

DSCUDA_EXPORT cudaError_t cudaEventQuery(cudaEvent_t event) { return forward_to(cuEventQuery, event); }

DSCUDA_EXPORT cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return forward_to(cuEventSynchronize, event);
}

DSCUDA_EXPORT cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return forward_to(cuEventElapsedTime, milliseconds, start, end);
}
