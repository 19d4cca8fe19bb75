// A module and a context for the cases that use the driver API.
#pragma once

#include <cuda.h>

#include "tests/programs/cases/cases.h"

#define PTX_HEADER ".version 8.0\n.target sm_75\n.address_size 64\n"

// append(value, digit) does *value = *value * base + digit.
constexpr char kAppendPtx[] = PTX_HEADER R"(
.visible .global .align 4 .u32 base = 10;
.visible .entry append(.param .u64 value, .param .u32 digit) {
  .reg .u64 %address;
  .reg .u32 %old, %base, %digit;
  ld.param.u64 %address, [value];
  ld.param.u32 %digit, [digit];
  ld.global.u32 %base, [base];
  ld.global.u32 %old, [%address];
  mad.lo.u32 %old, %old, %base, %digit;
  st.global.u32 [%address], %old;
  ret;
})";

inline CUcontext use_primary_context() {
  CUcontext context;
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuCtxSetCurrent(context));
  return context;
}

inline CUcontext current_context() {
  CUcontext context;
  OK(cuCtxGetCurrent(&context));
  return context;
}

inline CUmodule load_module(const void* image = kAppendPtx) {
  CUmodule module;
  OK(cuModuleLoadData(&module, image));
  return module;
}

inline CUfunction append_of(CUmodule module) {
  CUfunction function;
  OK(cuModuleGetFunction(&function, module, "append"));
  return function;
}

inline void launch(CUfunction append, CUdeviceptr value, int digit, CUstream stream = nullptr) {
  void* arguments[] = {&value, &digit};
  OK(cuLaunchKernel(append, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
}

inline CUdeviceptr zeroed_bytes(size_t size = sizeof(int)) {
  CUdeviceptr memory;
  OK(cuMemAlloc(&memory, size));
  OK(cuMemsetD8(memory, 0, size));
  return memory;
}

inline int read_int(CUdeviceptr address) {
  int value;
  OK(cuMemcpyDtoH(&value, address, sizeof value));
  return value;
}
