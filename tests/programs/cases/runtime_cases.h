// Kernels and owners of test data for the cases that use the runtime API.
#pragma once

#include "tests/programs/cases/cases.h"

#pragma nv_diag_suppress 177  // Not every program uses every kernel.

static __global__ void add(int* values, int amount) {
  values[blockIdx.x * blockDim.x + threadIdx.x] += amount;
}

// Writes a decimal digit after those already there, so the result spells the order of the launches.
static __global__ void append(int* value, int digit) { *value = *value * 10 + digit; }

inline void load_kernels() {
  int* scratch = zeroed<int>(1);
  add<<<1, 1>>>(scratch, 0);
  append<<<1, 1>>>(scratch, 0);
  OK(cudaDeviceSynchronize());
}

template <class T>
std::vector<T> download(const T* device, size_t count) {
  std::vector<T> values(count);
  OK(cudaMemcpy(values.data(), device, count * sizeof(T), cudaMemcpyDeviceToHost));
  return values;
}

// Returns once the data has arrived, so any stream may use it.
template <class T>
T* upload(const std::vector<T>& values) {
  T* device;
  const size_t size = values.size() * sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may be a pointer.
  OK(cudaMalloc(&device, size));
  OK(cudaMemcpy(device, values.data(), size, cudaMemcpyHostToDevice));
  OK(cudaDeviceSynchronize());
  return device;
}

inline int* counter() { return upload(std::vector<int>{0}); }

template <class T>
T* pinned(size_t count, unsigned flags = cudaHostAllocDefault) {
  T* host;
  OK(cudaHostAlloc(&host, count * sizeof(T), flags));
  std::memset(host, 0, count * sizeof(T));
  return host;
}

inline cudaStream_t new_stream(unsigned flags = cudaStreamDefault) {
  cudaStream_t stream;
  OK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

inline cudaEvent_t new_event(unsigned flags = cudaEventDefault) {
  cudaEvent_t event;
  OK(cudaEventCreateWithFlags(&event, flags));
  return event;
}

inline void order(cudaStream_t first, cudaStream_t then) {
  cudaEvent_t event = new_event(cudaEventDisableTiming);
  OK(cudaEventRecord(event, first));
  OK(cudaStreamWaitEvent(then, event));
  OK(cudaEventDestroy(event));
}

inline int attribute(cudaDeviceAttr which) {
  int value;
  OK(cudaDeviceGetAttribute(&value, which, 0));
  return value;
}

inline cudaPointerAttributes attributes_of(const void* pointer) {
  cudaPointerAttributes attributes;
  OK(cudaPointerGetAttributes(&attributes, pointer));
  return attributes;
}
