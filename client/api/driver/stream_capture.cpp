// Capturing streams into graphs.
#include "client/api/driver/node_parameters.h"
#include "client/gpu/capture.h"

using namespace dscuda;
using namespace dscuda::client;

DSCUDA_EXPORT CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return entry([&](Api& api) {
    begin_capture(api.stream(stream), std::make_shared<Graph>(api.registry()), {}, mode);
  });
}

DSCUDA_EXPORT CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph,
                                                   const CUgraphNode* dependencies, const CUgraphEdgeData*,
                                                   size_t count, CUstreamCaptureMode mode) {
  return entry([&](Api& api) {
    begin_capture(api.stream(stream), graph_of(api, graph), {dependencies, count}, mode);
  });
}

DSCUDA_EXPORT CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return entry([&](Api& api) {
    offer(graph, nullptr);
    const std::shared_ptr<Graph> captured = end_capture(*api.stream(stream));
    if (graph) *graph = api.registry().give<CUgraph>(captured);
  });
}

DSCUDA_EXPORT CUresult cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                              CUgraph* graph, const CUgraphNode** dependencies,
                                              const CUgraphEdgeData** edges, size_t* count) {
  return entry([&](Api& api) {
    const auto stream = api.stream(handle);
    forbid_implicit_capture(*stream, false);
    CapturePoint& point = stream->captured;
    needed(status) = !point.capture          ? CU_STREAM_CAPTURE_STATUS_NONE
                     : point.capture->ruined ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                             : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
    point.edges.resize(point.nodes.size());
    offer(id, raw(point.capture->id));
    offer(graph, point.capture->graph->handle<CUgraph>());
    offer(dependencies, point.nodes.data());
    offer(edges, point.edges.data());
    offer(count, point.nodes.size());
  });
}

DSCUDA_EXPORT CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return cuStreamGetCaptureInfo(stream, status, nullptr, nullptr, nullptr, nullptr, nullptr);
}

DSCUDA_EXPORT CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode* dependencies,
                                                         const CUgraphEdgeData*, size_t count,
                                                         unsigned flags) {
  return entry([&](Api& api) {
    CapturePoint& point = api.stream(stream)->captured;
    require(point.capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    require(flags <= CU_STREAM_SET_CAPTURE_DEPENDENCIES && (dependencies || count == 0));
    const std::vector<CUgraphNode> given(dependencies, dependencies + count);  // May be `point.nodes` itself.
    for (CUgraphNode node : given) point.capture->graph->node(node);
    if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES) point.nodes.clear();
    point.depend_on(given);
  });
}

DSCUDA_EXPORT CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return entry([&](Api& api) {
    require(needed(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED);
    std::swap(*mode, api.thread.capture_mode);
  });
}
