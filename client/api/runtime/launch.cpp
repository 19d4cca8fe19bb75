// Kernel launches, in every form. Nothing here allocates once a kernel has been used.
#include <array>

#include "client/api/runtime/entry.h"
#include "client/api/runtime/launch_config.h"
#include "client/api/runtime/registry.h"

using namespace dscuda::client::runtime;

namespace {

struct Chevrons {
  dim3 grid;
  dim3 block;
  size_t shared = 0;
  cudaStream_t stream = nullptr;
};

// Holds <<<...>>> while the launch's arguments are evaluated. An argument may itself launch, or throw
// and abandon its entry, so this is a ring that forgets the oldest. A launch nested too deeply for it
// fails with cudaErrorMissingConfiguration.
class PendingLaunches {
 public:
  void push(const Chevrons& launch) {
    ring_[++top_ % kDepth] = launch;
    count_ = std::min(count_ + 1, kDepth);
  }

  const Chevrons* pop() {
    if (count_ == 0) return nullptr;
    --count_;
    return &ring_[top_-- % kDepth];
  }

 private:
  static constexpr size_t kDepth = 32;
  std::array<Chevrons, kDepth> ring_{};
  size_t top_ = 0;
  size_t count_ = 0;
};

thread_local constinit PendingLaunches pending;

// A host function stands for the current device's kernel, so another device's stream refuses it.
// A handle that the program got from a library is passed on as it is.
CUfunction on_current_device(const void* function) {
  CUfunction found = function_of(function);
  if (found != function) dscuda::check(cuKernelGetFunction(&found, reinterpret_cast<CUkernel>(found)));
  return found;
}

}  // namespace

DSCUDA_EXPORT unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared,
                                                   cudaStream_t stream) {
  pending.push({grid, block, shared, stream});
  return 0;
}

DSCUDA_EXPORT cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
  const Chevrons* launch = pending.pop();
  if (!launch) return record(cudaErrorMissingConfiguration);
  *grid = launch->grid;
  *block = launch->block;
  *shared = launch->shared;
  *static_cast<cudaStream_t*>(stream) = launch->stream;
  return cudaSuccess;
}

// Generated code asks once, ignores a failure and only ever hands the answer to __cudaLaunchKernel.
// The host address serves as that handle, which leaves loading, and its errors, to each launch.
DSCUDA_EXPORT cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  return entry([&] { required(kernel) = static_cast<cudaKernel_t>(const_cast<void*>(function)); });
}

DSCUDA_EXPORT cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                                             size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

DSCUDA_EXPORT cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                                           size_t shared, cudaStream_t stream) {
  return in_context([&] {
    return cuLaunchKernel(on_current_device(function), grid.x, grid.y, grid.z, block.x, block.y, block.z,
                          shared_bytes(shared), stream, arguments, nullptr);
  });
}

DSCUDA_EXPORT cudaError_t cudaLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block,
                                                      void** arguments, size_t shared, cudaStream_t stream) {
  return in_context([&] {
    return cuLaunchCooperativeKernel(on_current_device(function), grid.x, grid.y, grid.z, block.x, block.y,
                                     block.z, shared_bytes(shared), stream, arguments);
  });
}

DSCUDA_EXPORT cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                              void** arguments) {
  return in_context([&] {
    const CUlaunchConfig launch = to_driver(required(config));
    return cuLaunchKernelEx(&launch, on_current_device(function), arguments, nullptr);
  });
}

DSCUDA_EXPORT cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* user_data) {
  return forward_to(cuLaunchHostFunc, stream, function, user_data);
}
