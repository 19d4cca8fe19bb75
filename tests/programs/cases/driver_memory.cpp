// The driver API: memory of every kind, virtual memory management, streams and graphs.
#include "tests/programs/cases/driver_cases.h"

static Bytes read_bytes(CUdeviceptr address, size_t size) {
  Bytes bytes(size);
  OK(cuMemcpyDtoH(bytes.data(), address, size));
  return bytes;
}

static CUstream new_stream() {
  CUstream stream;
  OK(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
  return stream;
}

CASE(copies) {
  use_primary_context();
  const Bytes data = pattern(100001);
  const CUdeviceptr first = zeroed_bytes(data.size()), second = zeroed_bytes(data.size());
  Bytes back(data.size());
  OK(cuMemcpyHtoD(first, data.data(), data.size()));
  OK(cuMemcpyDtoD(second, first, data.size()));
  OK(cuMemcpy(reinterpret_cast<CUdeviceptr>(back.data()), second, data.size()));
  REQUIRE(back == data);
}

CASE(memsets_of_each_width) {
  use_primary_context();
  const CUdeviceptr memory = zeroed_bytes(16);
  OK(cuMemsetD32(memory, 0x04030201, 2));
  OK(cuMemsetD16Async(memory + 6, 0x0605, 2, nullptr));
  OK(cuMemsetD8(memory + 11, 7, 1));
  REQUIRE(read_bytes(memory, 13) == Bytes({1, 2, 3, 4, 1, 2, 5, 6, 5, 6, 0, 7, 0}));
  RETURNS(cuMemsetD32(memory + 1, 0, 1), CUDA_ERROR_INVALID_VALUE);
}

CASE(pitched_memory_through_an_array) {
  use_primary_context();
  CUdeviceptr memory;
  size_t pitch;
  CUarray array;
  const CUDA_ARRAY_DESCRIPTOR shape = {5, 3, CU_AD_FORMAT_UNSIGNED_INT32, 1};
  OK(cuMemAllocPitch(&memory, &pitch, 20, 3, 4));
  OK(cuMemsetD2D32(memory, pitch, 1, 5, 3));
  OK(cuMemsetD2D32(memory + pitch + 4, pitch, 2, 2, 2));
  OK(cuArrayCreate(&array, &shape));
  std::vector<int> got(15);
  CUDA_MEMCPY2D in = {}, out = {};
  in.srcMemoryType = CU_MEMORYTYPE_DEVICE;
  in.srcDevice = memory;
  in.srcPitch = pitch;
  in.dstMemoryType = out.srcMemoryType = CU_MEMORYTYPE_ARRAY;
  in.dstArray = out.srcArray = array;
  out.dstMemoryType = CU_MEMORYTYPE_HOST;
  out.dstHost = got.data();
  in.WidthInBytes = out.WidthInBytes = out.dstPitch = 20;
  in.Height = out.Height = 3;
  OK(cuMemcpy2D(&in));
  OK(cuMemcpy2D(&out));
  REQUIRE(got == std::vector<int>({1, 1, 1, 1, 1, 1, 2, 2, 1, 1, 1, 2, 2, 1, 1}));
  OK(cuArrayDestroy(array));
}

CASE(pointer_queries) {
  use_primary_context();
  CUdeviceptr memory = zeroed_bytes(1000), base;
  size_t size;
  unsigned type;
  OK(cuMemGetAddressRange(&base, &size, memory + 999));
  OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory + 5));
  REQUIRE(base == memory && size == 1000 && type == CU_MEMORYTYPE_DEVICE);
  RETURNS(cuMemAlloc(&memory, 0), CUDA_ERROR_INVALID_VALUE);
}

CASE(mapped_and_managed_memory) {
  use_primary_context();
  CUfunction append = append_of(load_module());
  void* host;
  CUdeviceptr mapped, managed;
  OK(cuMemHostAlloc(&host, 4, CU_MEMHOSTALLOC_DEVICEMAP));
  OK(cuMemHostGetDevicePointer(&mapped, host, 0));
  OK(cuMemAllocManaged(&managed, 4, CU_MEM_ATTACH_GLOBAL));
  *static_cast<int*>(host) = 1;
  *reinterpret_cast<int*>(managed) = 2;
  launch(append, mapped, 3);
  launch(append, managed, 4);
  OK(cuCtxSynchronize());
  REQUIRE(*static_cast<int*>(host) == 13 && *reinterpret_cast<int*>(managed) == 24);
  OK(cuMemFreeHost(host));
  OK(cuMemFree(managed));
}

CASE(stream_ordered_allocation) {
  use_primary_context();
  CUstream stream = new_stream();
  CUdeviceptr scratch, result = zeroed_bytes();
  OK(cuMemAllocAsync(&scratch, 4, stream));
  OK(cuMemsetD32Async(scratch, 8, 1, stream));
  OK(cuMemcpyDtoDAsync(result, scratch, 4, stream));
  OK(cuMemFreeAsync(scratch, stream));
  REQUIRE(read_int(result) == 8);
}

// A reserved range of four granules, on device 0.
struct Range {
  Range() {
    use_primary_context();
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    OK(cuMemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    OK(cuMemAddressReserve(&base, 4 * granule, 0, 0, 0));
  }

  CUmemGenericAllocationHandle create() const {
    CUmemGenericAllocationHandle handle;
    OK(cuMemCreate(&handle, granule, &properties, 0));
    return handle;
  }

  CUdeviceptr map(int slot, CUmemGenericAllocationHandle handle) const {
    const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    OK(cuMemMap(base + slot * granule, granule, 0, handle, 0));
    OK(cuMemSetAccess(base + slot * granule, granule, &access, 1));
    return base + slot * granule;
  }

  CUmemAllocationProp properties = {};
  size_t granule = 0;
  CUdeviceptr base = 0;
};

CASE(virtual_memory_grows_in_place) {
  const Range range;
  for (int slot : {0, 1}) {
    const CUmemGenericAllocationHandle handle = range.create();
    range.map(slot, handle);
    OK(cuMemRelease(handle));
  }
  const Bytes data = pattern(5000);
  const CUdeviceptr across = range.base + range.granule - 2500;
  OK(cuMemcpyHtoD(across, data.data(), data.size()));
  REQUIRE(read_bytes(across, data.size()) == data);
  OK(cuMemUnmap(range.base, 2 * range.granule));
  OK(cuMemAddressFree(range.base, 4 * range.granule));
}

CASE(virtual_memory_keeps_its_contents_when_moved) {
  const Range range;
  const CUmemGenericAllocationHandle handle = range.create();
  OK(cuMemsetD32(range.map(0, handle), 4, 1));
  OK(cuCtxSynchronize());
  OK(cuMemUnmap(range.base, range.granule));
  const CUdeviceptr moved = range.map(2, handle);
  launch(append_of(load_module()), moved, 2);
  REQUIRE(read_int(moved) == 42);
}

CASE(virtual_memory_aliases) {
  const Range range;
  const CUmemGenericAllocationHandle handle = range.create();
  const CUdeviceptr first = range.map(0, handle), second = range.map(3, handle);
  OK(cuMemsetD32(first, 77, 1));
  REQUIRE(read_int(second) == 77);
}

SOLO_CASE(virtual_memory_errors) {
  const Range range;
  CUmemGenericAllocationHandle handle;
  RETURNS(cuMemCreate(&handle, range.granule + 1, &range.properties, 0), CUDA_ERROR_INVALID_VALUE);
  launch(append_of(load_module()), range.base, 1);
  RETURNS(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
}

CASE(streams_events_and_host_functions) {
  CUcontext context = use_primary_context(), owner;
  CUfunction append = append_of(load_module());
  const CUdeviceptr value = zeroed_bytes();
  CUstream first = new_stream(), second = new_stream();
  CUevent event;
  Gate gate;
  launch(append, value, 1);
  OK(cuEventCreate(&event, CU_EVENT_DEFAULT));
  OK(cuLaunchHostFunc(first, Gate::wait, &gate));
  launch(append, value, 2, first);
  OK(cuEventRecord(event, first));
  OK(cuStreamWaitEvent(second, event, 0));
  launch(append, value, 3, second);
  RETURNS(cuEventQuery(event), CUDA_ERROR_NOT_READY);
  RETURNS(cuStreamQuery(second), CUDA_ERROR_NOT_READY);
  gate.open();
  OK(cuStreamSynchronize(second));
  OK(cuStreamGetCtx(second, &owner));
  REQUIRE(read_int(value) == 123 && owner == context);
}

CASE(graph_captured_and_extended) {
  use_primary_context();
  CUfunction append = append_of(load_module());
  CUdeviceptr value = zeroed_bytes();
  CUstream stream = new_stream();
  CUgraph graph;
  CUgraphNode first, second;
  CUgraphExec exec;
  size_t count = 1;
  int digit = 2;
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  launch(append, value, 1, stream);
  OK(cuStreamEndCapture(stream, &graph));
  OK(cuGraphGetNodes(graph, &first, &count));
  void* arguments[] = {&value, &digit};
  const CUDA_KERNEL_NODE_PARAMS parameters = {append, 1, 1,         1,       1,       1,
                                              1,      0, arguments, nullptr, nullptr, nullptr};
  OK(cuGraphAddKernelNode(&second, graph, &first, 1, &parameters));
  OK(cuGraphInstantiate(&exec, graph, 0));
  OK(cuGraphLaunch(exec, stream));
  OK(cuGraphLaunch(exec, stream));
  REQUIRE(read_int(value) == 1212);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
