// Contexts, and each thread's stack of them.
#include "client/api/driver/entry.h"
#include "client/gpu/capture.h"

using namespace dscuda;
using namespace dscuda::client;

namespace {

unsigned checked_flags(unsigned flags) {
  const unsigned schedule = flags & CU_CTX_SCHED_MASK;
  require((flags & ~CU_CTX_FLAGS_MASK) == 0 && (schedule & (schedule - 1)) == 0);
  return flags;
}

}  // namespace

DSCUDA_EXPORT CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return entry([&](Api& api) {
    Context& primary = *api.client.primary_context(device);
    require(context != nullptr);
    if (!primary.active) api.client.session(primary);
    ++primary.retains;
    *context = primary.handle<CUcontext>();
  });
}

DSCUDA_EXPORT CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return entry([&](Api& api) {
    Context& primary = *api.client.primary_context(device);
    require(primary.retains > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (--primary.retains == 0) api.client.end_context(primary);
  });
}

DSCUDA_EXPORT CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return entry([&](Api& api) {
    Context& primary = *api.client.primary_context(device);
    api.client.end_context(primary);
    primary.flags = 0;
  });
}

DSCUDA_EXPORT CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  return entry([&](Api& api) { api.client.primary_context(device)->flags = checked_flags(flags); });
}

DSCUDA_EXPORT CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return entry([&](Api& api) {
    const Context& primary = *api.client.primary_context(device);
    needed(flags) = primary.flags;
    needed(active) = primary.active;
  });
}

DSCUDA_EXPORT CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams* parameters, unsigned flags,
                                   CUdevice device) {
  if (parameters && (parameters->numExecAffinityParams != 0 || parameters->cigParams)) {
    return refuse("cuCtxCreate with execution affinity or graphics");
  }
  return entry([&](Api& api) {
    require(context != nullptr);
    api.thread.contexts.push_back(api.client.create_context(device, checked_flags(flags)));
    *context = api.registry().give<CUcontext>(api.thread.contexts.back());
  });
}

DSCUDA_EXPORT CUresult cuCtxDestroy(CUcontext handle) {
  return entry([&](Api& api) {
    require(handle != nullptr);
    const auto context = api.context(handle);
    api.destroy<Context>(handle, CUDA_ERROR_INVALID_CONTEXT);
    api.client.end_context(*context);
    if (!api.thread.contexts.empty() && api.thread.contexts.back() == context) api.thread.contexts.pop_back();
  });
}

DSCUDA_EXPORT CUresult cuCtxPushCurrent(CUcontext context) {
  return entry([&](Api& api) {
    require(context != nullptr);
    api.thread.contexts.push_back(api.context(context));
  });
}

DSCUDA_EXPORT CUresult cuCtxPopCurrent(CUcontext* context) {
  return entry([&](Api& api) {
    require(!api.thread.contexts.empty(), CUDA_ERROR_INVALID_CONTEXT);
    offer(context, api.thread.contexts.back()->handle<CUcontext>());
    api.thread.contexts.pop_back();
  });
}

DSCUDA_EXPORT CUresult cuCtxSetCurrent(CUcontext handle) {
  return entry([&](Api& api) {
    auto context = handle ? api.context(handle) : nullptr;
    if (!api.thread.contexts.empty()) api.thread.contexts.pop_back();
    if (context) api.thread.contexts.push_back(std::move(context));
  });
}

DSCUDA_EXPORT CUresult cuCtxGetCurrent(CUcontext* context) {
  return entry([&](Api& api) {
    needed(context) = api.thread.contexts.empty() ? nullptr : api.thread.contexts.back()->handle<CUcontext>();
  });
}

DSCUDA_EXPORT CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  return entry([&](Api& api) { needed(device) = static_cast<CUdevice>(api.context(context)->ordinal); });
}

DSCUDA_EXPORT CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

DSCUDA_EXPORT CUresult cuCtxGetFlags(unsigned* flags) {
  return entry([&](Api& api) { needed(flags) = api.context()->flags; });
}

DSCUDA_EXPORT CUresult cuCtxSetFlags(unsigned flags) {
  return entry([&](Api& api) { api.context()->flags = checked_flags(flags); });
}

DSCUDA_EXPORT CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return entry([&](Api& api) { needed(id) = raw(api.context(context)->id()); });
}

DSCUDA_EXPORT CUresult cuCtxGetApiVersion(CUcontext context, unsigned* version) {
  return entry([&](Api& api) {
    api.context(context);
    needed(version) = 3020;  // The version that gave contexts 64-bit addresses.
  });
}

DSCUDA_EXPORT CUresult cuCtxSynchronize_v2(CUcontext context) {
  return entry([&](Api& api) {
    const auto session = api.client.session(*api.context(context));
    forbid_while_capturing(*session);
    session->synchronize();
  });
}

DSCUDA_EXPORT CUresult cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }

DSCUDA_EXPORT CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return entry([&](Api& api) {
    int range[2] = {};
    api.session().link().forward<calls::cuCtxGetStreamPriorityRange>(&range[0], &range[1]);
    offer(least, range[0]);
    offer(greatest, range[1]);
  });
}

// Every GPU that CUDA 13 supports has shared memory banks of four bytes.
DSCUDA_EXPORT CUresult cuCtxGetSharedMemConfig(CUsharedconfig* config) {
  return entry([&](Api& api) {
    api.context();
    needed(config) = CU_SHARED_MEM_CONFIG_FOUR_BYTE_BANK_SIZE;
  });
}

DSCUDA_EXPORT CUresult cuCtxSetSharedMemConfig(CUsharedconfig config) {
  return entry([&](Api& api) {
    api.context();
    require(config <= CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE);
  });
}
