// The one device and context behind the driver table, and how its entries are bound.
#pragma once

#include <cuda.h>

#include <chrono>
#include <map>
#include <optional>

#include "server/backend/driver.h"
#include "server/backend/emulated/device/heap.h"
#include "server/backend/emulated/device/registry.h"
#include "server/backend/emulated/device/textures.h"
#include "server/backend/emulated/device/work_queue.h"
#include "server/backend/emulated/machine/grid_runner.h"

namespace dscuda::server::emulated {

// Work in the order it was captured.
using Graph = std::vector<WorkQueue::Task>;

struct Stream {
  std::mutex mutex;
  std::shared_ptr<Graph> capture;
};

struct Context {
  AddressSpace memory;
  Heap heap{memory};
  Textures textures;
  GridRunner runner{{memory, heap, textures}};
  WorkQueue queue;
  Registry<CUstream, Stream> streams;

  // Queues the task, or records it if its stream is being captured.
  void submit(WorkQueue::Task task);
};

// Made at first use and never destroyed, since a kernel may be running when the process exits.
Context& context();

// The same for the objects that only one group of entries knows.
template <class State>
State& lasting() {
  static State& state = *new State;
  return state;
}

// Null for the default streams, which are ordered with all others.
CUstream checked_stream(CUstream stream);

template <class T>
T& output(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

// Explains the exception being handled on stderr, if it has a message, and gives its status.
CUresult current_failure();

// Entries are written as functions that return nothing and throw.
template <auto kFunction, class... Arguments>
CUresult entry(Arguments... arguments) {
  try {
    kFunction(arguments...);
    return CUDA_SUCCESS;
  } catch (...) {
    return current_failure();
  }
}

void bind_device_entries(Driver& driver, unsigned device_count);
void bind_memory_entries(Driver& driver);
void bind_module_entries(Driver& driver);
void bind_launch_entries(Driver& driver);
void bind_stream_entries(Driver& driver);
void bind_texture_entries(Driver& driver);

std::shared_ptr<Kernel> kernel_of(CUfunction function);

}  // namespace dscuda::server::emulated
