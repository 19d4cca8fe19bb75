// Graphs, captured and hand-built.
#include "tests/programs/cases/runtime_cases.h"

template <class Body>
static cudaGraph_t capture(Body body) {
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  body(stream);
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaStreamDestroy(stream));
  return graph;
}

static cudaGraph_t new_graph() {
  cudaGraph_t graph;
  OK(cudaGraphCreate(&graph, 0));
  return graph;
}

static cudaGraphExec_t instantiate(cudaGraph_t graph, unsigned long long flags = 0) {
  cudaGraphExec_t exec;
  OK(cudaGraphInstantiate(&exec, graph, flags));
  return exec;
}

static void run(cudaGraphExec_t exec, int times = 1) {
  cudaStream_t stream = new_stream();
  for (int i = 0; i < times; ++i) OK(cudaGraphLaunch(exec, stream));
  OK(cudaStreamSynchronize(stream));
}

// The parameters of append<<<1, 1>>>(value, digit).
struct Append {
  int* value;
  int digit;
  void* arguments[2] = {&value, &digit};
  cudaKernelNodeParams parameters = {
      reinterpret_cast<void*>(append), dim3(1), dim3(1), 0, arguments, nullptr};
};

static cudaGraphNode_t add_append(cudaGraph_t graph, int* value, int digit,
                                  const std::vector<cudaGraphNode_t>& after = {}) {
  const Append call{value, digit};
  cudaGraphNode_t node;
  OK(cudaGraphAddKernelNode(&node, graph, after.data(), after.size(), &call.parameters));
  return node;
}

static void append_on_host(void* value) { *static_cast<int*>(value) = *static_cast<int*>(value) * 10 + 9; }

static bool has_shape(cudaGraph_t graph, size_t nodes, size_t edges, size_t roots) {
  size_t node_count, edge_count, root_count;
  OK(cudaGraphGetNodes(graph, nullptr, &node_count));
  OK(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edge_count));
  OK(cudaGraphGetRootNodes(graph, nullptr, &root_count));
  return node_count == nodes && edge_count == edges && root_count == roots;
}

static cudaStreamCaptureStatus capture_status(cudaStream_t stream) {
  cudaStreamCaptureStatus status;
  OK(cudaStreamIsCapturing(stream, &status));
  return status;
}

CASE(capture_runs_nothing_and_exec_outlives_its_graph) {
  int* value = counter();
  cudaGraph_t graph = capture([&](cudaStream_t stream) {
    REQUIRE(capture_status(stream) == cudaStreamCaptureStatusActive);
    append<<<1, 1, 0, stream>>>(value, 1);
    append<<<1, 1, 0, stream>>>(value, 2);
  });
  REQUIRE(fetch(value) == 0 && has_shape(graph, 2, 1, 1));
  cudaGraphExec_t exec = instantiate(graph);
  OK(cudaGraphDestroy(graph));
  run(exec, 3);
  OK(cudaGraphExecDestroy(exec));
  REQUIRE(fetch(value) == 121212);
}

CASE(capture_with_fork_and_join) {
  int* values = zeroed<int>(2);
  cudaStream_t side = new_stream();
  cudaGraph_t graph = capture([&](cudaStream_t stream) {
    add<<<1, 2, 0, stream>>>(values, 1);
    order(stream, side);
    REQUIRE(capture_status(side) == cudaStreamCaptureStatusActive);
    append<<<1, 1, 0, stream>>>(values, 2);
    append<<<1, 1, 0, side>>>(values + 1, 3);
    order(side, stream);
    add<<<1, 2, 0, stream>>>(values, 100);
  });
  REQUIRE(has_shape(graph, 4, 4, 1) && capture_status(side) == cudaStreamCaptureStatusNone);
  run(instantiate(graph));
  REQUIRE(download(values, 2) == std::vector<int>({112, 113}));
}

CASE(captured_copies_read_the_host_at_each_launch) {
  int *device = zeroed<int>(2), *host = pinned<int>(3);
  cudaGraphExec_t exec = instantiate(capture([&](cudaStream_t stream) {
    OK(cudaMemsetAsync(device, 0, 8, stream));
    OK(cudaMemcpyAsync(device, host, 4, cudaMemcpyHostToDevice, stream));
    add<<<1, 2, 0, stream>>>(device, 1);
    OK(cudaMemcpyAsync(host + 1, device, 8, cudaMemcpyDeviceToHost, stream));
  }));
  for (int input : {10, 20}) {
    host[0] = input;
    run(exec);
    REQUIRE(host[1] == input + 1 && host[2] == 1);
  }
}

CASE(captured_host_function_between_copies) {
  int *device = counter(), *host = pinned<int>(1);
  cudaGraph_t graph = capture([&](cudaStream_t stream) {
    append<<<1, 1, 0, stream>>>(device, 1);
    OK(cudaMemcpyAsync(host, device, 4, cudaMemcpyDeviceToHost, stream));
    OK(cudaLaunchHostFunc(stream, append_on_host, host));
    OK(cudaMemcpyAsync(device, host, 4, cudaMemcpyHostToDevice, stream));
  });
  run(instantiate(graph), 3);
  REQUIRE(fetch(device) == 191919);
}

CASE(capture_in_the_per_thread_stream) {
  int* value = counter();
  cudaGraph_t graph;
  OK(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeThreadLocal));
  append<<<1, 1, 0, cudaStreamPerThread>>>(value, 4);
  OK(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  run(instantiate(graph), 2);
  REQUIRE(fetch(value) == 44);
}

CASE(node_added_by_hand_during_capture) {
  int* value = counter();
  run(instantiate(capture([&](cudaStream_t stream) {
    append<<<1, 1, 0, stream>>>(value, 1);
    cudaStreamCaptureStatus status;
    cudaGraph_t graph;
    const cudaGraphNode_t* last;
    size_t count;
    OK(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph, &last, nullptr, &count));
    REQUIRE(count == 1);
    cudaGraphNode_t node = add_append(graph, value, 2, {*last});
    OK(cudaStreamUpdateCaptureDependencies(stream, &node, nullptr, 1, cudaStreamSetCaptureDependencies));
    append<<<1, 1, 0, stream>>>(value, 3);
  })));
  REQUIRE(fetch(value) == 123);
}

CASE(launch_keeps_its_place_in_the_stream) {
  int* value = counter();
  cudaGraph_t graph = new_graph();
  add_append(graph, value, 2);
  cudaGraphExec_t exec = instantiate(graph);
  cudaStream_t stream = new_stream();
  OK(cudaGraphUpload(exec, stream));
  append<<<1, 1, 0, stream>>>(value, 1);
  OK(cudaGraphLaunch(exec, stream));
  OK(cudaGraphExecDestroy(exec));
  append<<<1, 1, 0, stream>>>(value, 3);
  REQUIRE(fetch(value) == 123);
}

__global__ void linger() {
  for (const long long start = clock64(); clock64() - start < 50000000;) __nanosleep(1000);
}

CASE(launches_keep_their_order_when_a_stream_is_destroyed) {
  load_kernels();
  int* value = counter();
  cudaGraphExec_t exec =
      instantiate(capture([&](cudaStream_t stream) { append<<<1, 1, 0, stream>>>(value, 1); }));
  cudaStream_t first = new_stream(), second = new_stream();
  linger<<<1, 1, 0, first>>>();
  append<<<1, 1, 0, first>>>(value, 3);
  OK(cudaGraphLaunch(exec, first));
  OK(cudaStreamDestroy(first));
  OK(cudaGraphLaunch(exec, second));
  REQUIRE(fetch(value) == 311);
}

CASE(empty_graph) {
  cudaGraph_t graph = capture([](cudaStream_t) {});
  REQUIRE(has_shape(graph, 0, 0, 0));
  run(instantiate(graph));
}

CASE(built_from_every_plain_kind_of_node) {
  int *device = counter(), *host = pinned<int>(1);
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t fill, join, copy, call;
  const cudaMemsetParams seven = {device, 0, 7, 4, 1, 1};
  const cudaHostNodeParams on_host = {append_on_host, host};
  OK(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &seven));
  cudaGraphNode_t kernel = add_append(graph, device, 8, {fill});
  OK(cudaGraphAddEmptyNode(&join, graph, &kernel, 1));
  OK(cudaGraphAddMemcpyNode1D(&copy, graph, &join, 1, host, device, 4, cudaMemcpyDeviceToHost));
  OK(cudaGraphAddHostNode(&call, graph, &copy, 1, &on_host));
  run(instantiate(graph), 2);
  cudaGraphNodeType type;
  OK(cudaGraphNodeGetType(copy, &type));
  REQUIRE(*host == 789 && type == cudaGraphNodeTypeMemcpy && has_shape(graph, 5, 4, 1));
}

CASE(edges_decide_the_order) {
  int* value = counter();
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t one = add_append(graph, value, 1), two = add_append(graph, value, 2, {one});
  OK(cudaGraphDestroyNode(add_append(graph, value, 3, {two})));
  OK(cudaGraphRemoveDependencies(graph, &one, &two, nullptr, 1));
  OK(cudaGraphAddDependencies(graph, &two, &one, nullptr, 1));
  run(instantiate(graph));
  REQUIRE(fetch(value) == 21 && has_shape(graph, 2, 1, 1));
}

CASE(cycle_is_refused) {
  int* value = counter();
  cudaGraph_t graph = new_graph();
  cudaGraphExec_t exec;
  cudaGraphNode_t one = add_append(graph, value, 1), two = add_append(graph, value, 2, {one});
  REQUIRE(cudaGraphAddDependencies(graph, &two, &one, nullptr, 1) != cudaSuccess ||
          cudaGraphInstantiate(&exec, graph) != cudaSuccess);
}

CASE(node_parameters_read_back) {
  int* value = counter();
  cudaKernelNodeParams parameters;
  OK(cudaGraphKernelNodeGetParams(add_append(new_graph(), value, 6), &parameters));
  REQUIRE(parameters.func == reinterpret_cast<void*>(append) && parameters.blockDim.x == 1);
  REQUIRE(*static_cast<int**>(parameters.kernelParams[0]) == value &&
          *static_cast<int*>(parameters.kernelParams[1]) == 6);
}

CASE(clone_and_exec_are_snapshots) {
  int* value = counter();
  cudaGraph_t graph = new_graph(), clone;
  cudaGraphNode_t node = add_append(graph, value, 1), twin;
  cudaGraphExec_t before = instantiate(graph);
  OK(cudaGraphClone(&clone, graph));
  OK(cudaGraphNodeFindInClone(&twin, node, clone));
  const Append two{value, 2}, three{value, 3};
  OK(cudaGraphKernelNodeSetParams(node, &two.parameters));
  OK(cudaGraphKernelNodeSetParams(twin, &three.parameters));
  for (cudaGraphExec_t exec : {before, instantiate(graph), instantiate(clone)}) run(exec);
  REQUIRE(fetch(value) == 123);
}

CASE(update_of_one_node_spares_earlier_launches) {
  int* value = counter();
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t node = add_append(graph, value, 0);
  cudaGraphExec_t exec = instantiate(graph);
  for (int digit = 1; digit <= 3; ++digit) {
    const Append call{value, digit};
    OK(cudaGraphExecKernelNodeSetParams(exec, node, &call.parameters));
    OK(cudaGraphLaunch(exec, nullptr));
  }
  REQUIRE(fetch(value) == 123);
}

CASE(update_of_a_whole_graph) {
  int* value = counter();
  const auto chain = [&](int digit, int length) {
    return capture([&](cudaStream_t stream) {
      for (int i = 0; i < length; ++i) append<<<1, 1, 0, stream>>>(value, digit);
    });
  };
  cudaGraphExec_t exec = instantiate(chain(1, 2));
  cudaGraphExecUpdateResultInfo info;
  run(exec);
  OK(cudaGraphExecUpdate(exec, chain(2, 2), &info));
  REQUIRE(info.result == cudaGraphExecUpdateSuccess);
  RETURNS(cudaGraphExecUpdate(exec, chain(3, 3), &info), cudaErrorGraphExecUpdateFailure);
  REQUIRE(info.result == cudaGraphExecUpdateErrorTopologyChanged);
  run(exec);
  REQUIRE(fetch(value) == 1122);
}

CASE(disabled_node) {
  int* value = counter();
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t middle = add_append(graph, value, 2, {add_append(graph, value, 1)});
  add_append(graph, value, 3, {middle});
  cudaGraphExec_t exec = instantiate(graph);
  for (unsigned enabled : {0, 1}) {
    OK(cudaGraphNodeSetEnabled(exec, middle, enabled));
    run(exec);
  }
  REQUIRE(fetch(value) == 13123);
}

CASE(child_graph) {
  int* value = counter();
  cudaGraph_t parent = new_graph(), child = new_graph();
  add_append(child, value, 3, {add_append(child, value, 2)});
  cudaGraphNode_t first = add_append(parent, value, 1), nested;
  OK(cudaGraphAddChildGraphNode(&nested, parent, &first, 1, child));
  OK(cudaGraphDestroy(child));
  add_append(parent, value, 4, {nested});
  run(instantiate(parent), 2);
  REQUIRE(fetch(value) == 12341234);
}

CASE(event_record_node) {
  int* value = counter();
  cudaGraph_t graph = new_graph();
  cudaEvent_t event = new_event();
  cudaGraphNode_t kernel = add_append(graph, value, 1), record;
  OK(cudaGraphAddEventRecordNode(&record, graph, &kernel, 1, event));
  cudaStream_t first = new_stream(), second = new_stream();
  OK(cudaGraphLaunch(instantiate(graph), first));
  OK(cudaStreamWaitEvent(second, event));
  append<<<1, 1, 0, second>>>(value, 2);
  REQUIRE(fetch(value) == 12);
}

CASE(captured_allocation) {
  int* host = pinned<int>(1);
  cudaGraph_t graph = capture([&](cudaStream_t stream) {
    int* scratch;
    OK(cudaMallocAsync(&scratch, 1 << 20, stream));
    OK(cudaMemcpyAsync(scratch, host, 4, cudaMemcpyHostToDevice, stream));
    append<<<1, 1, 0, stream>>>(scratch, 5);
    OK(cudaMemcpyAsync(host, scratch, 4, cudaMemcpyDeviceToHost, stream));
    OK(cudaFreeAsync(scratch, stream));
  });
  run(instantiate(graph), 3);
  REQUIRE(*host == 555);
}

CASE(allocation_node_outlives_the_launch) {
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t allocation, fill;
  cudaMemAllocNodeParams request = {};
  request.poolProps.allocType = cudaMemAllocationTypePinned;
  request.poolProps.location = {cudaMemLocationTypeDevice, 0};
  request.bytesize = 4096;
  OK(cudaGraphAddMemAllocNode(&allocation, graph, nullptr, 0, &request));
  const cudaMemsetParams seven = {request.dptr, 0, 7, 4, 1024, 1};
  OK(cudaGraphAddMemsetNode(&fill, graph, &allocation, 1, &seven));
  cudaGraphExec_t exec = instantiate(graph);
  for (int round = 0; round < 2; ++round) {
    run(exec);
    REQUIRE(fetch(static_cast<int*>(request.dptr) + 1023) == 7);
    OK(cudaFree(request.dptr));
  }
}

// Makes `mistake` during a capture, which must then fail to end and leave the stream usable.
template <class Mistake>
static void require_invalidation(cudaError_t expected, Mistake mistake) {
  int* value = counter();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  append<<<1, 1, 0, stream>>>(value, 1);
  RETURNS(mistake(stream), expected);
  REQUIRE(capture_status(stream) == cudaStreamCaptureStatusInvalidated);
  RETURNS(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
  append<<<1, 1, 0, stream>>>(value, 2);
  REQUIRE(fetch(value) == 2);
}

CASE(capture_forbids_synchronizing) {
  require_invalidation(cudaErrorStreamCaptureUnsupported, cudaStreamSynchronize);
}

CASE(capture_forbids_malloc) {
  void* memory;
  require_invalidation(cudaErrorStreamCaptureUnsupported,
                       [&](cudaStream_t) { return cudaMalloc(&memory, 4); });
}

CASE(capture_forbids_the_legacy_stream) {
  int* other = counter();
  require_invalidation(cudaErrorStreamCaptureImplicit,
                       [&](cudaStream_t) { return cudaMemsetAsync(other, 0, 4, cudaStreamLegacy); });
}

CASE(relaxed_capture_allows_malloc) {
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  int* value;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  OK(cudaMalloc(&value, 4));
  OK(cudaMemsetAsync(value, 1, 4, stream));
  OK(cudaStreamEndCapture(stream, &graph));
  run(instantiate(graph));
  REQUIRE(fetch(value) == 0x01010101);
}

CASE(capture_must_join_its_forks) {
  int* value = counter();
  cudaStream_t stream = new_stream(), side = new_stream();
  cudaGraph_t graph;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  order(stream, side);
  add<<<1, 1, 0, side>>>(value, 1);
  RETURNS(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureUnjoined);
}

SOLO_CASE(capture_begins_and_ends_once) {
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  RETURNS(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal),
          cudaErrorStreamCaptureUnsupported);
  RETURNS(cudaStreamEndCapture(stream, &graph), cudaErrorIllegalState);
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  RETURNS(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaErrorIllegalState);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
