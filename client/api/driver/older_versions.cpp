// Entry points as CUDA 11 and 12 had them. Programs built then still ask for these by name or version.
#include "client/core/boundary.h"

namespace {

// cuda.h turns each plain name into its newest version. These keep a way to reach that.
constexpr auto create_context = cuCtxCreate;
constexpr auto get_proc_address = cuGetProcAddress;
constexpr auto get_uuid = cuDeviceGetUuid;
constexpr auto release_primary = cuDevicePrimaryCtxRelease;
constexpr auto reset_primary = cuDevicePrimaryCtxReset;
constexpr auto set_primary_flags = cuDevicePrimaryCtxSetFlags;
constexpr auto elapsed_time = cuEventElapsedTime;
constexpr auto advise = cuMemAdvise;
constexpr auto prefetch = cuMemPrefetchAsync;
constexpr auto capture_info = cuStreamGetCaptureInfo;
constexpr auto update_capture = cuStreamUpdateCaptureDependencies;
constexpr auto add_node = cuGraphAddNode;
constexpr auto add_dependencies = cuGraphAddDependencies;
constexpr auto get_edges = cuGraphGetEdges;

CUmemLocation location_of(CUdevice device) {
  return {device == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE, device};
}

}  // namespace

#undef cuGetProcAddress
#undef cuDeviceGetUuid
#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxReset
#undef cuDevicePrimaryCtxSetFlags
#undef cuEventElapsedTime
#undef cuMemAdvise
#undef cuMemPrefetchAsync
#undef cuStreamUpdateCaptureDependencies
#undef cuGraphAddNode
#undef cuGraphAddDependencies
#undef cuGraphGetEdges

DSCUDA_EXPORT CUresult cuCtxCreate_v2(CUcontext* context, unsigned flags, CUdevice device) {
  return create_context(context, nullptr, flags, device);
}

DSCUDA_EXPORT CUresult cuCtxCreate_v3(CUcontext* context, CUexecAffinityParam* affinities, int count,
                                      unsigned flags, CUdevice device) {
  CUctxCreateParams parameters{affinities, count, nullptr};
  return create_context(context, &parameters, flags, device);
}

DSCUDA_EXPORT CUresult cuGetProcAddress(const char* symbol, void** function, int version, cuuint64_t flags) {
  const CUresult status = get_proc_address(symbol, function, version, flags, nullptr);
  return status == CUDA_SUCCESS && !*function ? CUDA_ERROR_NOT_FOUND : status;
}

DSCUDA_EXPORT CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) { return get_uuid(uuid, device); }
DSCUDA_EXPORT CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return release_primary(device); }
DSCUDA_EXPORT CUresult cuDevicePrimaryCtxReset(CUdevice device) { return reset_primary(device); }

DSCUDA_EXPORT CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  return set_primary_flags(device, flags);
}

DSCUDA_EXPORT CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return elapsed_time(milliseconds, start, end);
}

DSCUDA_EXPORT CUresult cuMemAdvise(CUdeviceptr address, size_t bytes, CUmem_advise advice, CUdevice device) {
  return advise(address, bytes, advice, location_of(device));
}

DSCUDA_EXPORT CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t bytes, CUdevice device,
                                          CUstream stream) {
  return prefetch(address, bytes, location_of(device), 0, stream);
}

DSCUDA_EXPORT CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status,
                                                 cuuint64_t* id, CUgraph* graph,
                                                 const CUgraphNode** dependencies, size_t* count) {
  return capture_info(stream, status, id, graph, dependencies, nullptr, count);
}

DSCUDA_EXPORT CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode* nodes, size_t count,
                                                         unsigned flags) {
  return update_capture(stream, nodes, nullptr, count, flags);
}

DSCUDA_EXPORT CUresult cuGraphAddNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                                      size_t count, CUgraphNodeParams* parameters) {
  return add_node(node, graph, dependencies, nullptr, count, parameters);
}

DSCUDA_EXPORT CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                              size_t count) {
  return add_dependencies(graph, from, to, nullptr, count);
}

DSCUDA_EXPORT CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode* from, CUgraphNode* to, size_t* count) {
  return get_edges(graph, from, to, nullptr, count);
}
