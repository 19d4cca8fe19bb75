// Devices and their properties, several GPUs, CUDA's error rules, and the life of a process.
#include <sys/wait.h>

#include <cassert>
#include <thread>

#include "tests/programs/cases/runtime_cases.h"

__device__ int per_device = 5;
__global__ void bump_variable() { ++per_device; }
__global__ void insist(int value) { assert(value == 42); }
__global__ void trap() { __trap(); }

static int variable() {
  int value;
  OK(cudaMemcpyFromSymbol(&value, per_device, sizeof value));
  return value;
}

static int device_count() {
  int count;
  OK(cudaGetDeviceCount(&count));
  return count;
}

static int current_device() {
  int device;
  OK(cudaGetDevice(&device));
  return device;
}

static void need_two_gpus() {
  if (device_count() < 2) skip("needs two GPUs");
}

CASE(properties_agree_with_attributes) {
  cudaDeviceProp p;
  OK(cudaGetDeviceProperties(&p, 0));
  REQUIRE(p.name[0] != 0 && p.totalGlobalMem > 0 && p.warpSize == 32 && p.maxThreadsPerBlock == 1024);
  REQUIRE(p.major >= 7 && p.major == attribute(cudaDevAttrComputeCapabilityMajor));
  REQUIRE(p.minor == attribute(cudaDevAttrComputeCapabilityMinor));
  REQUIRE(p.multiProcessorCount > 0 && p.multiProcessorCount == attribute(cudaDevAttrMultiProcessorCount));
  REQUIRE(p.sharedMemPerBlock == size_t(attribute(cudaDevAttrMaxSharedMemoryPerBlock)));
  REQUIRE(p.maxGridSize[1] == attribute(cudaDevAttrMaxGridDimY) && p.maxThreadsDim[2] == 64);
  REQUIRE(p.totalConstMem == 65536 && p.unifiedAddressing && p.managedMemory && p.canMapHostMemory);
}

CASE(bad_device_numbers) {
  cudaDeviceProp properties;
  int value;
  RETURNS(cudaSetDevice(-1), cudaErrorInvalidDevice);
  RETURNS(cudaSetDevice(device_count()), cudaErrorInvalidDevice);
  RETURNS(cudaGetDeviceProperties(&properties, device_count()), cudaErrorInvalidDevice);
  RETURNS(cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, device_count()), cudaErrorInvalidDevice);
  REQUIRE(current_device() == 0);
}

CASE(versions) {
  int runtime, driver;
  OK(cudaRuntimeGetVersion(&runtime));
  OK(cudaDriverGetVersion(&driver));
  REQUIRE(runtime / 1000 == 13 && driver >= 13000);
}

SOLO_CASE(memory_info) {
  size_t free, total;
  zeroed<char>(8 << 20);
  OK(cudaMemGetInfo(&free, &total));
  REQUIRE(free > 0 && free + (8 << 20) <= total);
}

CASE(bus_id_finds_device) {
  char id[32];
  int device = -1;
  OK(cudaDeviceGetPCIBusId(id, sizeof id, 0));
  OK(cudaDeviceGetByPCIBusId(&device, id));
  REQUIRE(device == 0);
}

SOLO_CASE(flags_limits_and_cache) {
  unsigned flags;
  size_t heap;
  cudaFuncCache cache;
  OK(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
  OK(cudaGetDeviceFlags(&flags));
  REQUIRE((flags & cudaDeviceScheduleMask) == cudaDeviceScheduleBlockingSync);
  OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
  OK(cudaDeviceGetLimit(&heap, cudaLimitMallocHeapSize));
  REQUIRE(heap == 32 << 20);
  OK(cudaDeviceSetCacheConfig(cudaFuncCachePreferShared));
  OK(cudaDeviceGetCacheConfig(&cache));
  REQUIRE(cache == cudaFuncCachePreferShared);
}

CASE(two_gpus_current_device_is_per_thread) {
  need_two_gpus();
  OK(cudaSetDevice(1));
  std::thread([] { REQUIRE(current_device() == 0); }).join();
  REQUIRE(current_device() == 1 && attributes_of(counter()).device == 1);
}

CASE(two_gpus_have_their_own_variables) {
  need_two_gpus();
  bump_variable<<<1, 1>>>();
  OK(cudaSetDevice(1));
  REQUIRE(variable() == 5);
  OK(cudaSetDevice(0));
  REQUIRE(variable() == 6);
}

CASE(two_gpus_copy_between) {
  need_two_gpus();
  const Bytes data = pattern((5 << 20) + 3);
  unsigned char *source = upload(data), *back = upload(Bytes(data.size()));
  OK(cudaSetDevice(1));
  unsigned char* other = upload(Bytes(data.size()));
  REQUIRE(other != source);
  OK(cudaMemcpyPeer(other, 1, source, 0, data.size()));
  REQUIRE(download(other, data.size()) == data);
  OK(cudaMemcpy(back, other, data.size(), cudaMemcpyDefault));
  OK(cudaDeviceSynchronize());
  REQUIRE(download(back, data.size()) == data);
}

CASE(two_gpus_event_orders_a_peer_copy) {
  need_two_gpus();
  Gate gate;
  load_kernels();
  int* first = counter();
  cudaStream_t producer = new_stream();
  cudaEvent_t produced = new_event();
  OK(cudaSetDevice(1));
  load_kernels();
  int* second = counter();
  cudaStream_t consumer = new_stream();
  OK(cudaSetDevice(0));
  OK(cudaLaunchHostFunc(producer, Gate::wait, &gate));
  append<<<1, 1, 0, producer>>>(first, 1);
  OK(cudaEventRecord(produced, producer));
  OK(cudaSetDevice(1));
  OK(cudaStreamWaitEvent(consumer, produced));
  RETURNS(cudaStreamQuery(consumer), cudaErrorNotReady);
  gate.open();
  OK(cudaMemcpyPeerAsync(second, 1, first, 0, sizeof(int), consumer));
  append<<<1, 1, 0, consumer>>>(second, 2);
  REQUIRE(fetch(second) == 12);
}

CASE(two_gpus_share_pinned_memory) {
  need_two_gpus();
  int* host = pinned<int>(1, cudaHostAllocPortable | cudaHostAllocMapped);
  for (int device : {0, 1, 0}) {
    OK(cudaSetDevice(device));
    append<<<1, 1>>>(host, device + 1);
    OK(cudaDeviceSynchronize());
  }
  REQUIRE(*host == 121);
}

CASE(two_gpus_share_managed_memory) {
  need_two_gpus();
  int* value;
  OK(cudaMallocManaged(&value, sizeof *value));
  *value = 9;
  for (int device : {1, 0, 1}) {
    OK(cudaSetDevice(device));
    append<<<1, 1>>>(value, device + 1);
    OK(cudaDeviceSynchronize());
  }
  REQUIRE(*value == 9212);
}

CASE(two_gpus_both_see_an_old_write_to_large_managed_memory) {
  need_two_gpus();
  int* values;
  OK(cudaMallocManaged(&values, 4 << 20));
  std::memset(values, 0, 4 << 20);
  const auto append_on = [&](int device, int index, int digit) {
    OK(cudaSetDevice(device));
    append<<<1, 1>>>(values + index, digit);
    for (int launch = 0; launch < 10; ++launch) add<<<1, 1>>>(values, 0);
    OK(cudaDeviceSynchronize());
    usleep(110000);
  };
  for (int i = 0; i < 2; ++i) append_on(1, 0, 1);
  values[500000] = 3;
  for (int i = 0; i < 3; ++i) append_on(0, 0, 2);
  append_on(1, 500000, 4);
  append_on(1, 0, 5);
  REQUIRE(values[0] == 112225 && values[500000] == 34);
}

CASE(two_gpus_free_waits_for_a_peer_copy) {
  need_two_gpus();
  int* source = upload(std::vector<int>{7});
  OK(cudaSetDevice(1));
  int* target = counter();
  cudaStream_t stream = new_stream();
  OK(cudaLaunchHostFunc(
      stream, [](void*) { let_stray_work_run(); }, nullptr));
  OK(cudaMemcpyPeerAsync(target, 1, source, 0, sizeof(int), stream));
  OK(cudaSetDevice(0));
  OK(cudaFree(source));
  upload(std::vector<int>{8});
  OK(cudaStreamSynchronize(stream));
  REQUIRE(fetch(target) == 7);
}

CASE(two_gpus_peer_access_is_as_reported) {
  need_two_gpus();
  int possible;
  OK(cudaDeviceCanAccessPeer(&possible, 1, 0));
  int* value = counter();
  OK(cudaSetDevice(1));
  REQUIRE((cudaDeviceEnablePeerAccess(0, 0) == cudaSuccess) == bool(possible));
  if (!possible) return;
  add<<<1, 1>>>(value, 3);
  OK(cudaDeviceSynchronize());
  REQUIRE(fetch(value) == 3);
}

CASE(two_gpus_launch_in_the_wrong_stream) {
  need_two_gpus();
  cudaStream_t stream = new_stream();
  OK(cudaSetDevice(1));
  int* value = counter();
  add<<<1, 1, 0, stream>>>(value, 1);
  REQUIRE(cudaGetLastError() != cudaSuccess);
  REQUIRE(fetch(value) == 0);
}

SOLO_CASE(two_gpus_reset_leaves_the_other) {
  need_two_gpus();
  int* kept = upload(std::vector<int>{7});
  OK(cudaSetDevice(1));
  counter();
  OK(cudaDeviceReset());
  OK(cudaSetDevice(0));
  REQUIRE(fetch(kept) == 7);
}

CASE(error_names) {
  REQUIRE(std::string(cudaGetErrorName(cudaErrorInvalidValue)) == "cudaErrorInvalidValue");
  REQUIRE(std::string(cudaGetErrorString(cudaSuccess)) == "no error");
  REQUIRE(std::string(cudaGetErrorString(cudaErrorMemoryAllocation)) == "out of memory");
  REQUIRE(std::string(cudaGetErrorString(cudaError_t(12345))) == "unrecognized error code");
}

CASE(last_error_outlives_successes_until_read) {
  RETURNS(cudaSetDevice(-1), cudaErrorInvalidDevice);
  REQUIRE(fetch(counter()) == 0);
  RETURNS(cudaPeekAtLastError(), cudaErrorInvalidDevice);
  RETURNS(cudaGetLastError(), cudaErrorInvalidDevice);
  OK(cudaPeekAtLastError());
}

CASE(last_error_is_the_newest) {
  void* huge;
  RETURNS(cudaSetDevice(-1), cudaErrorInvalidDevice);
  RETURNS(cudaMalloc(&huge, size_t{1} << 46), cudaErrorMemoryAllocation);
  RETURNS(cudaGetLastError(), cudaErrorMemoryAllocation);
}

CASE(more_than_the_gpu_holds_fails_at_once) {
  size_t free, total;
  void* huge;
  OK(cudaMemGetInfo(&free, &total));
  RETURNS(cudaMalloc(&huge, total + (1 << 30)), cudaErrorMemoryAllocation);
  REQUIRE(fetch(counter()) == 0);
}

CASE(bad_frees) {
  int *value = zeroed<int>(64), on_stack = 0;
  OK(cudaFree(nullptr));
  OK(cudaFreeHost(nullptr));
  RETURNS(cudaFree(value + 1), cudaErrorInvalidValue);
  RETURNS(cudaFree(&on_stack), cudaErrorInvalidValue);
  OK(cudaFree(value));
  RETURNS(cudaFree(value), cudaErrorInvalidValue);
}

SOLO_CASE(illegal_address_is_sticky_in_every_thread) {
  int *good = counter(), value;
  add<<<1, 1>>>(reinterpret_cast<int*>(16), 1);
  RETURNS(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
  RETURNS(cudaGetLastError(), cudaErrorIllegalAddress);
  RETURNS(cudaMemcpy(&value, good, sizeof value, cudaMemcpyDeviceToHost), cudaErrorIllegalAddress);
  RETURNS(cudaMalloc(&good, 1 << 20), cudaErrorIllegalAddress);
  std::thread([] { RETURNS(cudaDeviceSynchronize(), cudaErrorIllegalAddress); }).join();
}

SOLO_CASE(fault_surfaces_in_the_next_read) {
  int *good = counter(), value;
  add<<<1, 1>>>(nullptr, 1);
  RETURNS(cudaMemcpy(&value, good, sizeof value, cudaMemcpyDeviceToHost), cudaErrorIllegalAddress);
}

SOLO_CASE(fault_ends_polling) {
  cudaStream_t stream = new_stream();
  add<<<1, 1, 0, stream>>>(nullptr, 1);
  cudaError_t status;
  while ((status = cudaStreamQuery(stream)) == cudaErrorNotReady) usleep(100);
  RETURNS(status, cudaErrorIllegalAddress);
}

SOLO_CASE(misaligned_address) {
  add<<<1, 1>>>(reinterpret_cast<int*>(zeroed<char>(16) + 1), 1);
  RETURNS(cudaDeviceSynchronize(), cudaErrorMisalignedAddress);
}

SOLO_CASE(trap_fails_the_launch) {
  trap<<<1, 1>>>();
  RETURNS(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
}

SOLO_CASE(failed_assert) {
  insist<<<1, 1>>>(42);
  OK(cudaDeviceSynchronize());
  insist<<<1, 1>>>(41);
  RETURNS(cudaDeviceSynchronize(), cudaErrorAssert);
  RETURNS(cudaDeviceSynchronize(), cudaErrorAssert);
}

SOLO_CASE(reset_frees_memory_and_restores_variables) {
  for (int round = 0; round < 2; ++round) {
    int* old = counter();
    bump_variable<<<1, 1>>>();
    REQUIRE(variable() == 6);
    OK(cudaDeviceReset());
    REQUIRE(attributes_of(old).type == cudaMemoryTypeUnregistered);
  }
}

SOLO_CASE(reset_before_any_use) {
  OK(cudaDeviceReset());
  REQUIRE(fetch(counter()) == 0);
}

template <class Body>
static void in_child(Body body) {
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    body();
    std::exit(0);
  }
  int status;
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

SOLO_CASE(fork_before_first_call_gives_two_jobs) {
  const auto work = [] {
    bump_variable<<<1, 1>>>();
    REQUIRE(variable() == 6);
  };
  in_child(work);
  work();
}

SOLO_CASE(fork_after_first_call_refuses_the_child) {
  int* value = counter();
  add<<<1, 1>>>(value, 1);
  in_child([] {
    void* memory;
    RETURNS(cudaMalloc(&memory, 4), cudaErrorInitializationError);
  });
  add<<<1, 1>>>(value, 2);
  REQUIRE(fetch(value) == 3);
}

SOLO_CASE(fork_and_exec_while_another_thread_calls) {
  int *value = counter(), launches = 0;
  std::atomic<bool> done{false};
  std::thread worker([&] {
    while (!done) {
      add<<<1, 1>>>(value, 1);
      REQUIRE(fetch(value) == ++launches);
    }
  });
  for (int i = 0; i < 5; ++i)
    in_child([] {
      execl("/bin/true", "true", nullptr);
      _exit(1);
    });
  done = true;
  worker.join();
  REQUIRE(fetch(value) == launches);
}

static int* left_for_exit;

SOLO_CASE(exit_handler_uses_the_gpu) {
  load_kernels();
  left_for_exit = counter();
  std::atexit([] {
    int value = 0;
    add<<<1, 1>>>(left_for_exit, 4);
    if (cudaMemcpy(&value, left_for_exit, sizeof value, cudaMemcpyDeviceToHost) != cudaSuccess || value != 4)
      _exit(1);
  });
}

SOLO_CASE(exit_handler_older_than_the_first_call_frees) {
  std::atexit([] {
    const cudaError_t status = cudaFree(left_for_exit);
    if (status != cudaSuccess && status != cudaErrorCudartUnloading) _exit(1);
  });
  left_for_exit = counter();
}

SOLO_CASE(exit_with_work_queued) {
  int* value = counter();
  cudaStream_t stream = new_stream();
  for (int i = 0; i < 500; ++i) add<<<1, 1, 0, stream>>>(value, 1);
  OK(cudaGetLastError());
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
