// Streams, their callbacks and capture.
#include "client/api/runtime/entry.h"
#include "client/api/runtime/twins.h"

using namespace dscuda::client::runtime;

DSCUDA_EXPORT cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return forward_to(cuStreamCreate, stream, CU_STREAM_DEFAULT);
}

DSCUDA_EXPORT cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return forward_to(cuStreamCreate, stream, flags);
}

DSCUDA_EXPORT cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return forward_to(cuStreamCreateWithPriority, stream, flags, priority);
}

DSCUDA_EXPORT cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return forward_to(cuStreamDestroy, stream);
}

DSCUDA_EXPORT cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return forward_to(cuStreamSynchronize, stream);
}

DSCUDA_EXPORT cudaError_t cudaStreamQuery(cudaStream_t stream) { return forward_to(cuStreamQuery, stream); }

DSCUDA_EXPORT cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return forward_to(cuStreamWaitEvent, stream, event, flags);
}

// The two callback types differ only in the name of the status's enumeration.
DSCUDA_EXPORT cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback,
                                                void* user_data, unsigned flags) {
  return forward_to(cuStreamAddCallback, stream, reinterpret_cast<CUstreamCallback>(callback), user_data,
                    flags);
}

DSCUDA_EXPORT cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return forward_to(cuStreamGetPriority, stream, priority);
}

DSCUDA_EXPORT cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return forward_to(cuStreamGetFlags, stream, flags);
}

DSCUDA_EXPORT cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return forward_to(cuStreamGetId, stream, id);
}

DSCUDA_EXPORT cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return forward_to(cuStreamGetDevice, stream, device);
}

DSCUDA_EXPORT cudaError_t cudaStreamGetAttribute(cudaStream_t stream, cudaStreamAttrID attribute,
                                                 cudaStreamAttrValue* value) {
  return forward_to(cuStreamGetAttribute, stream, twin(attribute), twin(value));
}

DSCUDA_EXPORT cudaError_t cudaStreamSetAttribute(cudaStream_t stream, cudaStreamAttrID attribute,
                                                 const cudaStreamAttrValue* value) {
  return forward_to(cuStreamSetAttribute, stream, twin(attribute), twin(value));
}

DSCUDA_EXPORT cudaError_t cudaStreamCopyAttributes(cudaStream_t destination, cudaStream_t source) {
  return forward_to(cuStreamCopyAttributes, destination, source);
}

DSCUDA_EXPORT cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return forward_to(cuStreamBeginCapture, stream, twin(mode));
}

DSCUDA_EXPORT cudaError_t cudaStreamBeginCaptureToGraph(cudaStream_t stream, cudaGraph_t graph,
                                                        const cudaGraphNode_t* dependencies,
                                                        const cudaGraphEdgeData* edges, size_t count,
                                                        cudaStreamCaptureMode mode) {
  return forward_to(cuStreamBeginCaptureToGraph, stream, graph, dependencies, twin(edges), count, twin(mode));
}

DSCUDA_EXPORT cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return forward_to(cuStreamEndCapture, stream, graph);
}

DSCUDA_EXPORT cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return forward_to(cuStreamIsCapturing, stream, twin(status));
}

DSCUDA_EXPORT cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                                   unsigned long long* id, cudaGraph_t* graph,
                                                   const cudaGraphNode_t** dependencies,
                                                   const cudaGraphEdgeData** edges, size_t* count) {
  return forward_to(cuStreamGetCaptureInfo, stream, twin(status), reinterpret_cast<cuuint64_t*>(id), graph,
                    dependencies, reinterpret_cast<const CUgraphEdgeData**>(edges), count);
}

DSCUDA_EXPORT cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream,
                                                              cudaGraphNode_t* dependencies,
                                                              const cudaGraphEdgeData* edges, size_t count,
                                                              unsigned flags) {
  return forward_to(cuStreamUpdateCaptureDependencies, stream, dependencies, twin(edges), count, flags);
}

DSCUDA_EXPORT cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return entry([&] {
    check(cuInit(0));
    return cuThreadExchangeStreamCaptureMode(twin(mode));
  });
}
