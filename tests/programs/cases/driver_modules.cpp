// The driver API: devices, contexts, modules, libraries, linking, launches and entry points.
#include <dlfcn.h>

#include <thread>

#include "tests/programs/cases/driver_cases.h"

SOLO_CASE(calls_before_init_and_without_a_context) {
  int count, version;
  CUdeviceptr memory;
  OK(cuDriverGetVersion(&version));
  RETURNS(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
  OK(cuInit(0));
  RETURNS(cuMemAlloc(&memory, 4), CUDA_ERROR_INVALID_CONTEXT);
  REQUIRE(version >= 13000 && current_context() == nullptr);
}

CASE(device_queries) {
  int count, warp;
  char name[8];
  size_t total;
  CUdevice device;
  OK(cuInit(0));
  OK(cuDeviceGetCount(&count));
  RETURNS(cuDeviceGet(&device, count), CUDA_ERROR_INVALID_DEVICE);
  OK(cuDeviceGet(&device, count - 1));
  OK(cuDeviceGetName(name, sizeof name, device));
  OK(cuDeviceTotalMem(&total, device));
  OK(cuDeviceGetAttribute(&warp, CU_DEVICE_ATTRIBUTE_WARP_SIZE, device));
  REQUIRE(name[0] != 0 && total > 0 && warp == 32);
}

CASE(error_names) {
  const char* text;
  OK(cuGetErrorName(CUDA_ERROR_NOT_FOUND, &text));
  REQUIRE(std::string(text) == "CUDA_ERROR_NOT_FOUND");
  OK(cuGetErrorString(CUDA_ERROR_OUT_OF_MEMORY, &text));
  REQUIRE(std::string(text) == "out of memory");
  RETURNS(cuGetErrorName(CUresult(998), &text), CUDA_ERROR_INVALID_VALUE);
}

SOLO_CASE(primary_context_is_counted) {
  const auto active = [] {
    unsigned flags;
    int state;
    OK(cuDevicePrimaryCtxGetState(0, &flags, &state));
    return state != 0;
  };
  OK(cuInit(0));
  REQUIRE(!active());
  CUcontext first = use_primary_context();
  REQUIRE(use_primary_context() == first);
  OK(cuDevicePrimaryCtxRelease(0));
  REQUIRE(active() && read_int(zeroed_bytes()) == 0);
  OK(cuDevicePrimaryCtxRelease(0));
  REQUIRE(!active());
}

CASE(context_stack_is_per_thread) {
  CUcontext primary = use_primary_context(), own, popped;
  OK(cuCtxCreate(&own, nullptr, 0, 0));
  REQUIRE(own != primary && current_context() == own);
  std::thread([] { REQUIRE(current_context() == nullptr); }).join();
  OK(cuCtxPopCurrent(&popped));
  REQUIRE(popped == own && current_context() == primary);
  OK(cuCtxPushCurrent(own));
  OK(cuCtxDestroy(own));
  REQUIRE(current_context() == primary);
}

CASE(context_moves_between_threads) {
  CUcontext context;
  OK(cuInit(0));
  OK(cuCtxCreate(&context, nullptr, 0, 0));
  const CUdeviceptr value = zeroed_bytes();
  CUfunction append = append_of(load_module());
  std::thread([&] {
    OK(cuCtxPushCurrent(context));
    launch(append, value, 1);
  }).join();
  launch(append, value, 2);
  REQUIRE(read_int(value) == 12);
}

CASE(destroying_a_context_frees_only_its_own) {
  use_primary_context();
  const CUdeviceptr kept = zeroed_bytes();
  CUcontext own;
  OK(cuCtxCreate(&own, nullptr, 0, 0));
  const CUdeviceptr lost = zeroed_bytes();
  OK(cuCtxDestroy(own));
  launch(append_of(load_module()), kept, 5);
  REQUIRE(read_int(kept) == 5);
  RETURNS(cuMemFree(lost), CUDA_ERROR_INVALID_VALUE);
}

CASE(one_image_loaded_twice_has_two_sets_of_variables) {
  use_primary_context();
  CUmodule first = load_module(), second = load_module();
  CUdeviceptr base, value = zeroed_bytes();
  size_t size;
  OK(cuModuleGetGlobal(&base, &size, first, "base"));
  REQUIRE(size == 4 && read_int(base) == 10);
  OK(cuMemsetD32(base, 100, 1));
  launch(append_of(first), value, 1);
  launch(append_of(first), value, 2);
  launch(append_of(second), value, 3);
  REQUIRE(read_int(value) == 1023);
  OK(cuModuleUnload(first));
  launch(append_of(second), value, 4);
  REQUIRE(read_int(value) == 10234);
}

CASE(image_may_change_after_loading) {
  use_primary_context();
  std::string image = kAppendPtx;
  CUmodule module = load_module(image.c_str());
  image.assign(image.size(), '?');
  const CUdeviceptr value = zeroed_bytes();
  launch(append_of(module), value, 6);
  REQUIRE(read_int(value) == 6);
}

CASE(module_from_a_file) {
  use_primary_context();
  char path[] = "/tmp/dscuda-module-XXXXXX";
  const int file = mkstemp(path);
  REQUIRE(write(file, kAppendPtx, sizeof kAppendPtx - 1) == sizeof kAppendPtx - 1);
  CUmodule module, missing;
  const CUresult loaded = cuModuleLoad(&module, path);
  unlink(path);
  OK(loaded);
  RETURNS(cuModuleLoad(&missing, path), CUDA_ERROR_FILE_NOT_FOUND);
  const CUdeviceptr value = zeroed_bytes();
  launch(append_of(module), value, 6);
  REQUIRE(read_int(value) == 6);
}

CASE(missing_names) {
  use_primary_context();
  CUmodule module = load_module();
  CUfunction function;
  CUdeviceptr address;
  RETURNS(cuModuleGetFunction(&function, module, "absent"), CUDA_ERROR_NOT_FOUND);
  RETURNS(cuModuleGetGlobal(&address, nullptr, module, "absent"), CUDA_ERROR_NOT_FOUND);
  OK(cuCtxSynchronize());
}

CASE(bad_ptx_fails_at_load_with_a_log) {
  use_primary_context();
  char log[1024] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, reinterpret_cast<void*>(sizeof log)};
  CUmodule module;
  RETURNS(cuModuleLoadDataEx(&module, PTX_HEADER ".visible .entry broken( {", 2, options, values),
          CUDA_ERROR_INVALID_PTX);
  REQUIRE(log[0] != 0);
  REQUIRE(cuModuleLoadData(&module, "neither PTX nor a binary") != CUDA_SUCCESS);
  OK(cuCtxSynchronize());
}

CASE(library) {
  OK(cuInit(0));
  CUlibrary library;
  CUkernel kernel;
  CUfunction function;
  CUdeviceptr base;
  OK(cuLibraryLoadData(&library, kAppendPtx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  use_primary_context();
  OK(cuLibraryGetKernel(&kernel, library, "append"));
  OK(cuKernelGetFunction(&function, kernel));
  OK(cuLibraryGetGlobal(&base, nullptr, library, "base"));
  OK(cuMemsetD32(base, 100, 1));
  const CUdeviceptr value = zeroed_bytes();
  launch(function, value, 1);
  launch(reinterpret_cast<CUfunction>(kernel), value, 2);
  REQUIRE(read_int(value) == 102);
  RETURNS(cuLibraryGetKernel(&kernel, library, "absent"), CUDA_ERROR_NOT_FOUND);
  OK(cuLibraryUnload(library));
}

CASE(linking_two_inputs) {
  char callee[] = PTX_HEADER R"(
.visible .func (.param .b32 result) answer() {
  st.param.b32 [result], 42;
  ret;
})";
  char caller[] = PTX_HEADER R"(
.extern .func (.param .b32 result) answer();
.visible .entry append(.param .u64 value, .param .u32 digit) {
  .reg .u64 %address;
  .reg .b32 %answer;
  {
    .param .b32 returned;
    call.uni (returned), answer, ();
    ld.param.b32 %answer, [returned];
  }
  ld.param.u64 %address, [value];
  st.global.u32 [%address], %answer;
  ret;
})";
  use_primary_context();
  CUlinkState link;
  void* image;
  size_t size;
  OK(cuLinkCreate(0, nullptr, nullptr, &link));
  OK(cuLinkAddData(link, CU_JIT_INPUT_PTX, caller, sizeof caller, "caller", 0, nullptr, nullptr));
  OK(cuLinkAddData(link, CU_JIT_INPUT_PTX, callee, sizeof callee, "callee", 0, nullptr, nullptr));
  OK(cuLinkComplete(link, &image, &size));
  CUmodule module = load_module(image);
  OK(cuLinkDestroy(link));
  const CUdeviceptr value = zeroed_bytes();
  launch(append_of(module), value, 0);
  REQUIRE(size > 0 && read_int(value) == 42);
}

CASE(launch_forms) {
  use_primary_context();
  CUfunction append = append_of(load_module());
  struct {
    CUdeviceptr value;
    int digit;
  } packed = {zeroed_bytes(), 1};
  size_t size = 12;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  void* arguments[] = {&packed.value, &packed.digit};
  const CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, 0};
  OK(cuLaunchKernel(append, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra));
  packed.digit = 2;
  OK(cuLaunchKernelEx(&config, append, arguments, nullptr));
  packed.digit = 3;
  OK(cuLaunchCooperativeKernel(append, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments));
  RETURNS(cuLaunchKernel(append, 1, 1, 1, 2048, 1, 1, 0, nullptr, arguments, nullptr),
          CUDA_ERROR_INVALID_VALUE);
  REQUIRE(read_int(packed.value) == 123);
}

CASE(function_attributes_and_occupancy) {
  use_primary_context();
  CUfunction append = append_of(load_module());
  int threads, shared, blocks, grid, block;
  size_t offset, size;
  OK(cuFuncSetAttribute(append, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 50000));
  OK(cuFuncGetAttribute(&shared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, append));
  OK(cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, append));
  OK(cuFuncGetParamInfo(append, 1, &offset, &size));
  OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, append, 256, 0));
  OK(cuOccupancyMaxPotentialBlockSize(&grid, &block, append, nullptr, 0, 256));
  REQUIRE(shared == 50000 && threads == 1024 && offset == 8 && size == 4);
  REQUIRE(blocks >= 1 && grid >= 1 && block >= 32 && block <= 256);
}

SOLO_CASE(fault_is_sticky) {
  use_primary_context();
  CUdeviceptr memory;
  launch(append_of(load_module()), 16, 1);
  RETURNS(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
  RETURNS(cuMemAlloc(&memory, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
}

template <class Function>
static Function* entry_point(const char* name, int version, cuuint64_t flags = CU_GET_PROC_ADDRESS_DEFAULT) {
  void* address;
  CUdriverProcAddressQueryResult result;
  OK(cuGetProcAddress(name, &address, version, flags, &result));
  REQUIRE(address && result == CU_GET_PROC_ADDRESS_SUCCESS);
  return reinterpret_cast<Function*>(address);
}

CASE(entry_points_follow_the_version) {
  OK(entry_point<CUresult(unsigned)>("cuInit", 13000)(0));
  CUcontext old_style, new_style;
  CUdeviceptr memory;
  OK((entry_point<CUresult(CUcontext*, unsigned, CUdevice)>("cuCtxCreate", 11000)(&old_style, 0, 0)));
  OK(entry_point<decltype(cuCtxCreate)>("cuCtxCreate", 13000)(&new_style, nullptr, 0, 0));
  OK(entry_point<decltype(cuMemAlloc)>("cuMemAlloc", 13000)(&memory, 4));
  OK(entry_point<decltype(cuMemsetD32)>("cuMemsetD32", 13000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)(
      memory, 9, 1));
  REQUIRE(current_context() == new_style && old_style != new_style && read_int(memory) == 9);
  REQUIRE(entry_point<void()>("cuMemcpyAsync", 13000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) !=
          entry_point<void()>("cuMemcpyAsync", 13000, CU_GET_PROC_ADDRESS_LEGACY_STREAM));
}

CASE(entry_points_that_are_absent) {
  void* address = &address;
  CUdriverProcAddressQueryResult result;
  OK(cuInit(0));
  OK(cuGetProcAddress("cuNoSuchCall", &address, 13000, 0, &result));
  REQUIRE(address == nullptr && result == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  OK(cuGetProcAddress("cuMemAllocAsync", &address, 11000, 0, &result));
  REQUIRE(address == nullptr && result == CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
}

CASE(dlopen_finds_the_same_driver) {
  CUcontext context = use_primary_context(), seen;
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  REQUIRE(driver);
  OK(reinterpret_cast<decltype(&cuCtxGetCurrent)>(dlsym(driver, "cuCtxGetCurrent"))(&seen));
  REQUIRE(seen == context);
}

CASE(runtime_shares_the_primary_context) {
  int* value = zeroed<int>(1);
  CUcontext of_runtime = current_context();
  REQUIRE(of_runtime != nullptr && use_primary_context() == of_runtime);
  cudaStream_t stream;
  OK(cudaStreamCreate(&stream));
  launch(append_of(load_module()), reinterpret_cast<CUdeviceptr>(value), 7, stream);
  OK(cuStreamSynchronize(stream));
  REQUIRE(fetch(value) == 7);
}

CASE(runtime_adopts_the_current_context) {
  CUcontext own, owner;
  OK(cuInit(0));
  OK(cuCtxCreate(&own, nullptr, 0, 0));
  OK(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT,
                           reinterpret_cast<CUdeviceptr>(zeroed<int>(1))));
  REQUIRE(owner == own && current_context() == own);
}

CASE(runtime_hands_out_entry_points) {
  void* address;
  CUdevice device = -1;
  OK(cudaFree(nullptr));
  OK(cudaGetDriverEntryPointByVersion("cuCtxGetDevice", &address, 12000, cudaEnableDefault));
  OK(reinterpret_cast<CUresult (*)(CUdevice*)>(address)(&device));
  REQUIRE(device == 0);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
