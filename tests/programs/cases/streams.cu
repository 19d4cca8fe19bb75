// Streams, events and host callbacks. Also built with --default-stream per-thread.
#include <thread>

#include "tests/programs/cases/runtime_cases.h"

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
constexpr bool kDefaultIsLegacy = false;
#else
constexpr bool kDefaultIsLegacy = true;
#endif

// Holds `first` at a gate with work behind it, and tells whether later work in `second` waits for that.
static bool waits_for(cudaStream_t second, cudaStream_t first, bool expected) {
  load_kernels();
  Gate gate;
  int* value = counter();
  OK(cudaLaunchHostFunc(first, Gate::wait, &gate));
  append<<<1, 1, 0, first>>>(value, 1);
  append<<<1, 1, 0, second>>>(value, 2);
  if (expected)
    let_stray_work_run();
  else
    OK(cudaStreamSynchronize(second));
  gate.open();
  OK(cudaDeviceSynchronize());
  const int digits = fetch(value);
  REQUIRE(digits == 12 || digits == 21);
  return digits == 12;
}

static void require_waits(cudaStream_t second, cudaStream_t first, bool expected) {
  REQUIRE(waits_for(second, first, expected) == expected);
}

CASE(legacy_waits_for_a_blocking_stream) { require_waits(cudaStreamLegacy, new_stream(), true); }
CASE(blocking_stream_waits_for_legacy) { require_waits(new_stream(), cudaStreamLegacy, true); }
CASE(per_thread_waits_for_legacy) { require_waits(cudaStreamPerThread, cudaStreamLegacy, true); }
CASE(legacy_passes_a_non_blocking_stream) {
  require_waits(cudaStreamLegacy, new_stream(cudaStreamNonBlocking), false);
}
CASE(non_blocking_stream_passes_legacy) {
  require_waits(new_stream(cudaStreamNonBlocking), cudaStreamLegacy, false);
}
CASE(streams_pass_each_other) { require_waits(new_stream(), new_stream(), false); }
CASE(default_stream_follows_the_build) { require_waits(nullptr, new_stream(), kDefaultIsLegacy); }

CASE(default_stream_orders_copies_and_launches) {
  int *value = counter(), seven = 7;
  OK(cudaMemsetAsync(value, 1, sizeof *value));
  OK(cudaMemcpyAsync(value, &seven, sizeof seven, cudaMemcpyHostToDevice));
  append<<<1, 1>>>(value, 1);
  append<<<1, 1, 0, cudaStreamPerThread>>>(value, 2);
  REQUIRE(fetch(value) == 712);
}

CASE(each_thread_has_its_own_stream) {
  load_kernels();
  Gate gate;
  int* value = counter();
  OK(cudaLaunchHostFunc(cudaStreamPerThread, Gate::wait, &gate));
  append<<<1, 1, 0, cudaStreamPerThread>>>(value, 1);
  std::atomic<bool> passed{false};
  std::thread other([&] {
    append<<<1, 1, 0, cudaStreamPerThread>>>(value, 2);
    OK(cudaStreamSynchronize(cudaStreamPerThread));
    passed = true;
  });
  while (!passed) usleep(200);
  gate.open();
  other.join();
  REQUIRE(fetch(value) == 21);
}

CASE(a_waiting_thread_holds_up_no_other) {
  load_kernels();
  Gate gate;
  int *value = counter(), *host = pinned<int>(1);
  cudaStream_t held = new_stream(), free = new_stream();
  OK(cudaLaunchHostFunc(held, Gate::wait, &gate));
  std::thread waiter([&] { OK(cudaStreamSynchronize(held)); });
  let_stray_work_run();
  add<<<1, 1, 0, free>>>(value, 3);
  OK(cudaMemcpyAsync(host, value, sizeof *host, cudaMemcpyDeviceToHost, free));
  OK(cudaStreamSynchronize(free));
  REQUIRE(*host == 3);
  gate.open();
  waiter.join();
}

CASE(flags_priority_and_id) {
  int least, greatest, priority, device = -1;
  unsigned flags;
  unsigned long long id, other_id;
  cudaStream_t stream;
  OK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  OK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest - 100));
  OK(cudaStreamGetPriority(stream, &priority));
  OK(cudaStreamGetFlags(stream, &flags));
  OK(cudaStreamGetDevice(stream, &device));
  OK(cudaStreamGetId(stream, &id));
  OK(cudaStreamGetId(new_stream(), &other_id));
  REQUIRE(greatest <= least && priority == greatest && flags == cudaStreamNonBlocking && device == 0 &&
          id != other_id);
  RETURNS(cudaStreamCreateWithFlags(&stream, 0x80), cudaErrorInvalidValue);
}

CASE(destroyed_stream_finishes_its_work) {
  int *value = counter(), *host = pinned<int>(1);
  cudaStream_t stream = new_stream();
  for (int i = 0; i < 50; ++i) add<<<1, 1, 0, stream>>>(value, 1);
  OK(cudaMemcpyAsync(host, value, sizeof *host, cudaMemcpyDeviceToHost, stream));
  OK(cudaStreamDestroy(stream));
  OK(cudaDeviceSynchronize());
  REQUIRE(*host == 50);
}

CASE(chain_through_many_streams) {
  int* value = counter();
  cudaStream_t previous = new_stream(cudaStreamNonBlocking);
  for (int i = 0; i < 100; ++i) {
    cudaStream_t next = new_stream(cudaStreamNonBlocking);
    order(previous, next);
    add<<<1, 1, 0, next>>>(value, 1);
    OK(cudaStreamDestroy(previous));
    previous = next;
  }
  OK(cudaStreamSynchronize(previous));
  REQUIRE(fetch(value) == 100);
}

CASE(queries_are_not_ready_behind_a_host_function) {
  Gate gate;
  float milliseconds;
  cudaStream_t stream = new_stream();
  cudaEvent_t before = new_event(), after = new_event();
  OK(cudaEventRecord(before, stream));
  OK(cudaLaunchHostFunc(stream, Gate::wait, &gate));
  OK(cudaEventRecord(after, stream));
  OK(cudaEventSynchronize(before));
  RETURNS(cudaStreamQuery(stream), cudaErrorNotReady);
  RETURNS(cudaEventQuery(after), cudaErrorNotReady);
  OK(cudaGetLastError());
  RETURNS(cudaEventElapsedTime(&milliseconds, before, after), cudaErrorNotReady);
  gate.open();
  OK(cudaEventSynchronize(after));
  OK(cudaEventQuery(after));
  OK(cudaStreamSynchronize(stream));
  OK(cudaStreamQuery(stream));
}

CASE(polling_alone_makes_progress_and_delivers_data) {
  int *value = counter(), *host = pinned<int>(1);
  cudaStream_t stream = new_stream();
  cudaEvent_t event = new_event();
  for (int round = 1; round <= 2; ++round) {
    add<<<1, 1, 0, stream>>>(value, 1);
    OK(cudaMemcpyAsync(host, value, sizeof *host, cudaMemcpyDeviceToHost, stream));
    OK(cudaEventRecord(event, stream));
    while ((round == 1 ? cudaEventQuery(event) : cudaStreamQuery(stream)) == cudaErrorNotReady) usleep(100);
    REQUIRE(*host == round);
  }
}

CASE(event_never_recorded) {
  float milliseconds;
  cudaEvent_t event = new_event();
  OK(cudaEventQuery(event));
  OK(cudaEventSynchronize(event));
  OK(cudaStreamWaitEvent(new_stream(), event));
  OK(cudaDeviceSynchronize());
  RETURNS(cudaEventElapsedTime(&milliseconds, event, event), cudaErrorInvalidResourceHandle);
}

SOLO_CASE(elapsed_time_spans_the_work_between) {
  float milliseconds;
  cudaEvent_t start = new_event(), stop = new_event(cudaEventBlockingSync),
              untimed = new_event(cudaEventDisableTiming);
  OK(cudaEventRecord(start));
  OK(cudaEventSynchronize(start));
  OK(cudaLaunchHostFunc(
      nullptr, [](void*) { usleep(20000); }, nullptr));
  OK(cudaEventRecord(untimed));
  OK(cudaEventRecord(stop));
  OK(cudaEventSynchronize(stop));
  OK(cudaEventElapsedTime(&milliseconds, start, stop));
  REQUIRE(milliseconds >= 19);
  RETURNS(cudaEventElapsedTime(&milliseconds, start, untimed), cudaErrorInvalidResourceHandle);
}

CASE(wait_is_for_the_record_before_it) {
  load_kernels();
  Gate gate;
  int* value = counter();
  cudaStream_t first = new_stream(), second = new_stream(), idle = new_stream();
  cudaEvent_t event = new_event();
  OK(cudaLaunchHostFunc(first, Gate::wait, &gate));
  append<<<1, 1, 0, first>>>(value, 1);
  OK(cudaEventRecord(event, first));
  OK(cudaStreamWaitEvent(second, event));
  OK(cudaEventRecord(event, idle));
  append<<<1, 1, 0, second>>>(value, 2);
  OK(cudaEventSynchronize(event));
  let_stray_work_run();
  gate.open();
  OK(cudaDeviceSynchronize());
  REQUIRE(fetch(value) == 12);
}

CASE(host_functions_run_once_in_order) {
  static std::vector<size_t> seen;
  cudaStream_t stream = new_stream();
  for (size_t i = 0; i < 100; ++i)
    OK(cudaLaunchHostFunc(
        stream, [](void* number) { seen.push_back(size_t(number)); }, reinterpret_cast<void*>(i)));
  OK(cudaStreamSynchronize(stream));
  REQUIRE(seen.size() == 100);
  for (size_t i = 0; i < 100; ++i) REQUIRE(seen[i] == i);
}

CASE(host_function_runs_with_no_further_call) {
  Gate called;
  int* value = counter();
  add<<<1, 1>>>(value, 1);
  OK(cudaLaunchHostFunc(
      nullptr, [](void* gate) { static_cast<Gate*>(gate)->open(); }, &called));
  Gate::wait(&called);
  REQUIRE(fetch(value) == 1);
}

CASE(callback_gets_its_stream_and_status) {
  static cudaStream_t given;
  cudaError_t status = cudaErrorUnknown;
  cudaStream_t stream = new_stream();
  const auto callback = [](cudaStream_t in, cudaError_t result, void* out) {
    given = in;
    *static_cast<cudaError_t*>(out) = result;
  };
  OK(cudaStreamAddCallback(stream, callback, &status, 0));
  OK(cudaStreamSynchronize(stream));
  REQUIRE(given == stream && status == cudaSuccess);
}

CASE(host_functions_and_kernels_take_turns_on_mapped_memory) {
  int* value = pinned<int>(1, cudaHostAllocMapped);
  cudaStream_t stream = new_stream();
  for (int i = 0; i < 3; ++i) {
    append<<<1, 1, 0, stream>>>(value, 1);
    OK(cudaLaunchHostFunc(
        stream, [](void* p) { *static_cast<int*>(p) = *static_cast<int*>(p) * 10 + 2; }, value));
  }
  OK(cudaStreamSynchronize(stream));
  REQUIRE(*value == 121212);
}

CASE(pinned_source_is_read_when_the_stream_gets_there) {
  Gate gate;
  int *value = counter(), *host = pinned<int>(1);
  cudaStream_t stream = new_stream();
  OK(cudaLaunchHostFunc(stream, Gate::wait, &gate));
  OK(cudaMemcpyAsync(value, host, sizeof *host, cudaMemcpyHostToDevice, stream));
  *host = 8;
  gate.open();
  OK(cudaStreamSynchronize(stream));
  REQUIRE(fetch(value) == 8);
}

CASE(pinned_relay_across_streams) {
  int *from = counter(), *to = counter(), *host = pinned<int>(1);
  cudaStream_t first = new_stream(), second = new_stream();
  add<<<1, 1, 0, first>>>(from, 6);
  OK(cudaMemcpyAsync(host, from, sizeof *host, cudaMemcpyDeviceToHost, first));
  order(first, second);
  OK(cudaMemcpyAsync(to, host, sizeof *host, cudaMemcpyHostToDevice, second));
  OK(cudaStreamSynchronize(second));
  REQUIRE(*host == 6 && fetch(to) == 6);
}

__global__ void await_flag(volatile int* flag) {
  while (*flag == 0) continue;
  flag[1] = 5;
}

template <class Wait>
static void raise_flag_behind_a_host_function(const Wait& wait) {
  int* flag = pinned<int>(2, cudaHostAllocMapped);
  cudaStream_t stream = new_stream();
  await_flag<<<1, 1, 0, stream>>>(flag);
  OK(cudaLaunchHostFunc(
      stream, [](void* value) { ++*static_cast<int*>(value); }, flag + 1));
  let_stray_work_run();
  *static_cast<volatile int*>(flag) = 1;
  wait(stream);
  REQUIRE(flag[1] == 6);
}

SOLO_CASE(spinning_kernel_sees_its_flag_despite_a_host_function) {
  raise_flag_behind_a_host_function([](cudaStream_t stream) { OK(cudaStreamSynchronize(stream)); });
  raise_flag_behind_a_host_function([](cudaStream_t stream) {
    while (cudaStreamQuery(stream) == cudaErrorNotReady) usleep(200);
  });
}

CASE(long_queue_behind_a_slow_host_function) {
  int* value = counter();
  cudaStream_t stream = new_stream();
  OK(cudaLaunchHostFunc(
      stream, [](void*) { usleep(200000); }, nullptr));
  for (int i = 0; i < 17000; ++i) add<<<1, 1, 0, stream>>>(value, 1);
  OK(cudaStreamSynchronize(stream));
  REQUIRE(fetch(value) == 17000);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
