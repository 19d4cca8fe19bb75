// Memory that both sides see (pinned, registered, mapped, managed), and stream-ordered allocation.
#include <sys/mman.h>
#include <sys/wait.h>

#include <cstdint>

#include "tests/programs/cases/runtime_cases.h"

template <class T>
static T* managed(size_t count, unsigned flags = cudaMemAttachGlobal) {
  T* memory;
  OK(cudaMallocManaged(&memory, count * sizeof(T), flags));
  std::memset(memory, 0, count * sizeof(T));
  return memory;
}

template <class T>
static T* device_pointer(T* host) {
  T* device;
  OK(cudaHostGetDevicePointer(&device, host, 0));
  return device;
}

static void take_turns(int* host, int* device) {
  for (int round = 0; round < 3; ++round) {
    *host = *host * 10 + 1;
    append<<<1, 1>>>(device, 2);
    OK(cudaDeviceSynchronize());
  }
  REQUIRE(*host == 121212);
}

__global__ void write_even_bytes(unsigned char* bytes) {
  bytes[2 * (blockIdx.x * blockDim.x + threadIdx.x)] = 1;
}

// The host writes after the launch and before the wait, so neither side's copy of a word is whole.
static void write_neighbouring_bytes(unsigned char* host, unsigned char* device) {
  write_even_bytes<<<32, 128>>>(device);
  for (int i = 1; i < 8192; i += 2) host[i] = 2;
  OK(cudaDeviceSynchronize());
  const Bytes through_device = download(device, 8192);
  for (int i = 0; i < 8192; ++i) REQUIRE(host[i] == 1 + i % 2 && through_device[i] == host[i]);
}

struct Link {
  Link* next;
  int value;
};

__global__ void sum_and_mark(Link* const* head, int* sum) {
  for (Link* link = *head; link; link = link->next) *sum += link->value++;
}

// No argument of the launch points into the list.
static void follow_stored_pointers(Link* first, Link* second) {
  Link** head = upload(std::vector<Link*>{first});
  int* sum = counter();
  *first = {second, 3};
  *second = {nullptr, 40};
  sum_and_mark<<<1, 1>>>(head, sum);
  OK(cudaDeviceSynchronize());
  REQUIRE(fetch(sum) == 43 && first->value == 4 && second->value == 41);
}

CASE(pointer_kinds) {
  int on_stack = 0, *device = zeroed<int>(8), *host = pinned<int>(8), *both = managed<int>(8);
  REQUIRE(attributes_of(&on_stack).type == cudaMemoryTypeUnregistered);
  REQUIRE(attributes_of(device + 3).type == cudaMemoryTypeDevice &&
          attributes_of(device + 3).devicePointer == device + 3);
  REQUIRE(attributes_of(device).hostPointer == nullptr && attributes_of(device).device == 0);
  REQUIRE(attributes_of(host + 3).type == cudaMemoryTypeHost &&
          attributes_of(host + 3).hostPointer == host + 3);
  REQUIRE(attributes_of(both + 3).type == cudaMemoryTypeManaged && attributes_of(both).devicePointer == both);
}

CASE(pinned_flags_and_free) {
  unsigned flags;
  int *host = pinned<int>(1, cudaHostAllocPortable | cudaHostAllocWriteCombined), on_stack = 0;
  OK(cudaHostGetFlags(&flags, host));
  REQUIRE((flags & cudaHostAllocPortable) && (flags & cudaHostAllocWriteCombined));
  OK(cudaFreeHost(host));
  RETURNS(cudaFreeHost(&on_stack), cudaErrorInvalidValue);
}

CASE(pinned_is_visible_to_kernels_without_the_mapped_flag) {
  int* host;
  OK(cudaMallocHost(&host, sizeof *host));
  *host = 0;
  take_turns(host, host);
}

CASE(pinned_works_in_system_calls) {
  int *host = pinned<int>(2), ends[2];
  REQUIRE(pipe(ends) == 0);
  add<<<1, 1>>>(host, 5);
  OK(cudaDeviceSynchronize());
  REQUIRE(write(ends[1], host, 4) == 4 && read(ends[0], host + 1, 4) == 4);
  add<<<1, 2>>>(host, 1);
  OK(cudaDeviceSynchronize());
  REQUIRE(host[0] == 6 && host[1] == 6);
}

CASE(pinned_buffer_is_reused_between_copies) {
  int *host = pinned<int>(1), *device = zeroed<int>(4);
  const int values[] = {5, 0, 5, 5};
  for (int i = 0; i < 4; ++i) {
    *host = values[i];
    OK(cudaMemcpyAsync(device + i, host, 4, cudaMemcpyHostToDevice));
    add<<<1, 1>>>(device + i, 1);
    OK(cudaMemcpyAsync(host, device + i, 4, cudaMemcpyDeviceToHost));
    OK(cudaStreamSynchronize(nullptr));
    REQUIRE(*host == values[i] + 1);
  }
}

CASE(pinned_freed_and_allocated_again) {
  for (int round = 0; round < 4; ++round) {
    int* host = pinned<int>(1000);
    take_turns(host, host);
    OK(cudaFreeHost(host));
  }
}

CASE(mapped_has_one_address) {
  int* host = pinned<int>(8, cudaHostAllocMapped);
  REQUIRE(device_pointer(host + 5) == host + 5);
  take_turns(host + 5, host + 5);
}

CASE(mapped_neighbouring_bytes) {
  unsigned char* host = pinned<unsigned char>(8192, cudaHostAllocMapped);
  write_neighbouring_bytes(host, host);
}

CASE(mapped_through_stored_pointers) { follow_stored_pointers(pinned<Link>(1), pinned<Link>(1)); }

CASE(mapped_is_current_after_every_kind_of_wait) {
  int *host = pinned<int>(1), *other = counter();
  cudaStream_t stream = new_stream();
  cudaEvent_t event = new_event();
  add<<<1, 1, 0, stream>>>(host, 1);
  OK(cudaStreamSynchronize(stream));
  REQUIRE(*host == 1);
  add<<<1, 1, 0, stream>>>(host, 1);
  OK(cudaEventRecord(event, stream));
  OK(cudaEventSynchronize(event));
  REQUIRE(*host == 2);
  add<<<1, 1, 0, stream>>>(host, 1);
  while (cudaStreamQuery(stream) == cudaErrorNotReady) usleep(100);
  REQUIRE(*host == 3);
  add<<<1, 1>>>(host, 1);
  fetch(other);
  REQUIRE(*host == 4);
}

CASE(registered_at_an_odd_address) {
  std::vector<int> storage(5000);
  int* host = &storage[3];
  OK(cudaHostRegister(host, 4000 * sizeof(int), cudaHostRegisterMapped));
  REQUIRE(attributes_of(host + 1).type == cudaMemoryTypeHost);
  storage[2] = storage[4003] = -1;
  take_turns(host + 3999, device_pointer(host) + 3999);
  OK(cudaHostUnregister(host));
  REQUIRE(storage[2] == -1 && storage[4002] == 121212 && storage[4003] == -1);
  REQUIRE(attributes_of(host).type == cudaMemoryTypeUnregistered);
}

CASE(registered_keeps_its_contents_and_copies_async) {
  Bytes host = pattern(100000);
  const Bytes original = host;
  unsigned char* device = zeroed<unsigned char>(50000);
  OK(cudaHostRegister(host.data(), host.size(), cudaHostRegisterDefault));
  OK(cudaMemcpyAsync(device, host.data(), 50000, cudaMemcpyHostToDevice));
  OK(cudaMemcpyAsync(&host[50000], device, 50000, cudaMemcpyDeviceToHost));
  OK(cudaDeviceSynchronize());
  const Bytes half(original.begin(), original.begin() + 50000);
  REQUIRE(holds(host.data(), half) && holds(&host[50000], half));
  OK(cudaHostUnregister(host.data()));
}

CASE(registered_neighbouring_bytes) {
  Bytes host(8192);
  OK(cudaHostRegister(host.data(), host.size(), cudaHostRegisterMapped));
  write_neighbouring_bytes(host.data(), device_pointer(host.data()));
  OK(cudaHostUnregister(host.data()));
}

// Without the attribute, only the pointer from cudaHostGetDevicePointer is promised to work.
CASE(registered_host_pointer_works_if_the_device_says_so) {
  std::vector<int> host(1024);
  OK(cudaHostRegister(host.data(), 4096, cudaHostRegisterMapped));
  const bool same = attribute(cudaDevAttrCanUseHostPointerForRegisteredMem);
  take_turns(host.data(), same ? host.data() : device_pointer(host.data()));
  OK(cudaHostUnregister(host.data()));
}

CASE(registered_device_pointer_from_its_attributes) {
  std::vector<int> host(3000);
  OK(cudaHostRegister(&host[1], 8000, cudaHostRegisterMapped));
  take_turns(&host[2000], static_cast<int*>(attributes_of(&host[2000]).devicePointer));
  OK(cudaHostUnregister(&host[1]));
}

static cudaGraph_t graph_that_reads(const int* host) {
  cudaGraph_t graph;
  cudaGraphNode_t node;
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, counter(), host, sizeof *host,
                              cudaMemcpyHostToDevice));
  return graph;
}

CASE(unregistered_memory_is_left_alone_though_a_graph_names_it) {
  constexpr size_t kBytes = 8192;
  auto* host =
      static_cast<int*>(mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  OK(cudaHostRegister(host, kBytes, cudaHostRegisterMapped));
  take_turns(host, device_pointer(host));
  cudaGraph_t graph = graph_that_reads(host);
  OK(cudaHostUnregister(host));
  REQUIRE(mprotect(host, kBytes, PROT_NONE) == 0);
  int* value = counter();
  append<<<1, 1>>>(value, 4);
  REQUIRE(fetch(value) == 4);
  OK(cudaGraphDestroy(graph));
}

CASE(pinned_outlasts_a_graph_that_named_an_earlier_buffer) {
  int* earlier = pinned<int>(1 << 20);
  cudaGraph_t graph = graph_that_reads(earlier);
  OK(cudaFreeHost(earlier));
  int* later = pinned<int>(1 << 20);
  OK(cudaGraphDestroy(graph));
  take_turns(later, later);
}

CASE(registration_errors) {
  Bytes host(8192);
  RETURNS(cudaHostUnregister(host.data()), cudaErrorHostMemoryNotRegistered);
  OK(cudaHostRegister(host.data(), host.size(), 0));
  RETURNS(cudaHostRegister(host.data(), host.size(), 0), cudaErrorHostMemoryAlreadyRegistered);
  OK(cudaHostUnregister(host.data()));
}

CASE(managed_takes_turns_and_is_freed) {
  for (int round = 0; round < 3; ++round) {
    int* value = managed<int>(1);
    take_turns(value, value);
    OK(cudaFree(value));
  }
}

CASE(managed_neighbouring_bytes) {
  unsigned char* bytes = managed<unsigned char>(8192);
  write_neighbouring_bytes(bytes, bytes);
}

CASE(managed_through_stored_pointers) { follow_stored_pointers(managed<Link>(1), managed<Link>(1)); }

CASE(managed_host_restores_an_earlier_value) {
  int* value = managed<int>(1);
  for (int round = 0; round < 3; ++round) {
    *value = 0;
    add<<<1, 1>>>(value, 7);
    OK(cudaDeviceSynchronize());
    REQUIRE(*value == 7);
  }
}

CASE(managed_large_and_sparsely_written) {
  constexpr size_t kCount = 6 << 20, kStride = 700001;
  int* values = managed<int>(kCount);
  for (size_t i = 0; i < kCount; i += kStride) values[i] = i;
  for (size_t i = 0; i < kCount; i += kStride) add<<<1, 2>>>(values + i, 1);
  OK(cudaDeviceSynchronize());
  for (size_t i = 0; i < kCount; ++i) REQUIRE(values[i] == int(i % kStride == 0 ? i + 1 : i % kStride == 1));
}

// The rests are long and busy enough for pages to count as unwritten again.
CASE(managed_large_takes_every_kind_of_write_after_a_pause) {
  int *values = managed<int>(1 << 20), *sum = counter(), ends[2];
  const auto rest = [&] {
    for (int i = 0; i < 3; ++i) {
      for (int launch = 0; launch < 10; ++launch) add<<<1, 1>>>(sum, 0);
      OK(cudaDeviceSynchronize());
      usleep(110000);
    }
  };
  rest();
  const int sent = 2;
  values[100000] = 1;
  REQUIRE(pipe(ends) == 0 && write(ends[1], &sent, sizeof sent) == sizeof sent);
  REQUIRE(read(ends[0], &values[200000], sizeof sent) == sizeof sent);
  const pid_t child = fork();
  if (child == 0) _exit(0);
  REQUIRE(waitpid(child, nullptr, 0) == child);
  values[300000] = 3;
  for (int i = 1; i <= 3; ++i) append<<<1, 1>>>(&values[i * 100000], 7);
  rest();
  REQUIRE(values[100000] == 17 && values[200000] == 27 && values[300000] == 37);
}

CASE(managed_in_copies) {
  const Bytes data = pattern(5000);
  unsigned char *first = managed<unsigned char>(5000), *second = managed<unsigned char>(5000);
  unsigned char* device = zeroed<unsigned char>(5000);
  OK(cudaMemcpy(first, data.data(), 5000, cudaMemcpyHostToDevice));
  OK(cudaMemcpy(device, first, 5000, cudaMemcpyDeviceToDevice));
  OK(cudaMemcpy(second, device, 5000, cudaMemcpyDeviceToHost));
  OK(cudaDeviceSynchronize());
  REQUIRE(holds(first, data) && holds(second, data));
}

SOLO_CASE(managed_hints_change_no_result) {
  if (!attribute(cudaDevAttrConcurrentManagedAccess)) skip("the device takes no hints for managed memory");
  int* value = managed<int>(1024);
  const cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0}, cpu = {cudaMemLocationTypeHost, 0};
  *value = 1;
  OK(cudaMemAdvise(value, 4096, cudaMemAdviseSetPreferredLocation, gpu));
  OK(cudaMemPrefetchAsync(value, 4096, gpu, 0));
  append<<<1, 1>>>(value, 2);
  OK(cudaMemPrefetchAsync(value, 4096, cpu, 0));
  OK(cudaDeviceSynchronize());
  REQUIRE(*value == 12);
}

CASE(managed_attached_to_a_stream) {
  int* value = managed<int>(1, cudaMemAttachHost);
  cudaStream_t stream = new_stream();
  *value = 1;
  OK(cudaStreamAttachMemAsync(stream, value));
  append<<<1, 1, 0, stream>>>(value, 2);
  OK(cudaStreamSynchronize(stream));
  REQUIRE(*value == 12);
}

__managed__ int managed_total = 5;
__managed__ int managed_values[4];
__global__ void gather_managed() {
  for (int value : managed_values) managed_total += value;
}

SOLO_CASE(managed_variable_before_any_call) {
  REQUIRE(managed_total == 5);
  for (int round = 1; round <= 2; ++round) {
    managed_values[round] = 10;
    gather_managed<<<1, 1>>>();
    OK(cudaDeviceSynchronize());
  }
  REQUIRE(managed_total == 35);
}

CASE(managed_variable_by_address_and_symbol) {
  take_turns(&managed_values[1], &managed_values[1]);
  int value = 0;
  OK(cudaMemcpyFromSymbol(&value, managed_values, sizeof value, sizeof value));
  REQUIRE(value == 121212);
}

static void occupy_addresses(std::uintptr_t from, std::uintptr_t to) {
  constexpr std::uintptr_t kStep = 1 << 30;
  for (; from < to; from += kStep) {
    // It fails where something is there already.
    (void)mmap(reinterpret_cast<void*>(from), kStep, PROT_NONE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
  }
}

// A large program takes some of the area where Linux puts mappings. This one takes it all.
SOLO_CASE(managed_variable_in_a_crowded_address_space) {
  occupy_addresses(0x6f00'0000'0000, 0x7ffb'0000'0000);
  occupy_addresses(0x0500'0000'0000, 0x1600'0000'0000);  // The area under `ulimit -s unlimited`.
  take_turns(&managed_values[3], &managed_values[3]);
}

CASE(stream_ordered_allocation) {
  int* results = pinned<int>(20);
  cudaStream_t stream = new_stream();
  for (int i = 0; i < 20; ++i) {
    int* value;
    OK(cudaMallocAsync(&value, 1000 * (i + 1), stream));
    OK(cudaMemsetAsync(value, 0, sizeof *value, stream));
    add<<<1, 1, 0, stream>>>(value, i);
    OK(cudaMemcpyAsync(results + i, value, sizeof *value, cudaMemcpyDeviceToHost, stream));
    OK(cudaFreeAsync(value, stream));
  }
  OK(cudaStreamSynchronize(stream));
  for (int i = 0; i < 20; ++i) REQUIRE(results[i] == i);
}

CASE(stream_ordered_free_does_not_lend_memory_still_in_use) {
  Gate gate;
  int *result = pinned<int>(1), *first, *second;
  cudaStream_t held = new_stream(), other = new_stream();
  OK(cudaMallocAsync(&first, 4096, held));
  OK(cudaMemsetAsync(first, 1, 4096, held));
  OK(cudaStreamSynchronize(held));
  OK(cudaLaunchHostFunc(held, Gate::wait, &gate));
  OK(cudaMemcpyAsync(result, first, sizeof *result, cudaMemcpyDeviceToHost, held));
  OK(cudaFreeAsync(first, held));
  OK(cudaMallocAsync(&second, 4096, other));
  OK(cudaMemsetAsync(second, 2, 4096, other));
  let_stray_work_run();
  gate.open();
  OK(cudaDeviceSynchronize());
  REQUIRE(*result == 0x01010101 && fetch(second) == 0x02020202);
  OK(cudaFree(second));
}

CASE(stream_ordered_frees_behind_host_functions_make_room) {
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, 0};
  properties.maxSize = 64 << 20;
  cudaMemPool_t pool;
  cudaStream_t stream = new_stream();
  OK(cudaMemPoolCreate(&pool, &properties));
  for (int round = 0; round < 4; ++round) {
    void* memory;
    OK(cudaMallocFromPoolAsync(&memory, 24 << 20, pool, stream));
    OK(cudaLaunchHostFunc(
        stream, [](void*) { let_stray_work_run(); }, nullptr));
    OK(cudaFreeAsync(memory, stream));
  }
  OK(cudaStreamSynchronize(stream));
}

static std::uint64_t pool_attribute(cudaMemPool_t pool, cudaMemPoolAttr which) {
  std::uint64_t value;
  OK(cudaMemPoolGetAttribute(pool, which, &value));
  return value;
}

CASE(default_pool) {
  cudaMemPool_t pool, current;
  std::uint64_t threshold = 64 << 20;
  REQUIRE(attribute(cudaDevAttrMemoryPoolsSupported));
  OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  OK(cudaDeviceGetMemPool(&current, 0));
  OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  REQUIRE(pool == current && pool_attribute(pool, cudaMemPoolAttrReleaseThreshold) == threshold);
}

// Each round has a stream of its own, and `finish` is all that tells when its work is done.
template <class Finish>
static void require_pool_stays_small(const Finish& finish) {
  cudaMemPool_t pool;
  std::uint64_t threshold = UINT64_MAX;
  OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  for (int round = 0; round < 40; ++round) {
    void* memory;
    cudaStream_t stream = new_stream(cudaStreamNonBlocking);
    OK(cudaMallocAsync(&memory, 8 << 20, stream));
    OK(cudaMemsetAsync(memory, 0, 64, stream));
    OK(cudaFreeAsync(memory, stream));
    finish(stream);
    OK(cudaStreamDestroy(stream));
  }
  REQUIRE(pool_attribute(pool, cudaMemPoolAttrReservedMemHigh) <= 128 << 20);
}

CASE(pool_reuses_what_a_destroyed_stream_freed) {
  require_pool_stays_small([](cudaStream_t stream) { OK(cudaStreamSynchronize(stream)); });
}

CASE(pool_reuses_what_was_freed_before_an_event) {
  cudaEvent_t event = new_event();
  require_pool_stays_small([&](cudaStream_t stream) {
    OK(cudaEventRecord(event, stream));
    OK(cudaEventSynchronize(event));
  });
}

CASE(own_pool_counts_its_memory) {
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, 0};
  cudaMemPool_t pool;
  void* memory;
  cudaStream_t stream = new_stream();
  OK(cudaMemPoolCreate(&pool, &properties));
  OK(cudaMallocFromPoolAsync(&memory, 1 << 20, pool, stream));
  REQUIRE(pool_attribute(pool, cudaMemPoolAttrUsedMemCurrent) == 1 << 20);
  REQUIRE(pool_attribute(pool, cudaMemPoolAttrReservedMemCurrent) >= 1 << 20);
  OK(cudaFreeAsync(memory, stream));
  OK(cudaStreamSynchronize(stream));
  OK(cudaMemPoolTrimTo(pool, 0));
  REQUIRE(pool_attribute(pool, cudaMemPoolAttrUsedMemCurrent) == 0);
  REQUIRE(pool_attribute(pool, cudaMemPoolAttrUsedMemHigh) == 1 << 20);
  OK(cudaMemPoolDestroy(pool));
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
