// The driver table's entries, apart from what kernels compute.
#include <atomic>
#include <cstring>

#include "common/base/bytes.h"
#include "common/protocol/addresses.h"
#include "tests/emulated/harness.h"

namespace dscuda::server::emulated {
namespace {

const char* const kIncrement = "atom.add.u32 %r0, [%out], 1;";

struct Refusal {
  CUresult status;
  std::string log;
};

Refusal try_loading(const std::string& image) {
  char log[256];
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, reinterpret_cast<void*>(sizeof log)};
  CUmodule module = nullptr;
  const CUresult status = driver().cuModuleLoadDataEx(&module, image.c_str(), 2, options, values);
  return {status, {log, reinterpret_cast<std::size_t>(values[1])}};
}

CUstream new_stream() {
  CUstream stream = nullptr;
  EXPECT_OK(driver().cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0));
  return stream;
}

TEST(EmulatedDriver, DescribesItsDevices) {
  char name[64];
  EXPECT_OK(driver().cuDeviceGetName(name, sizeof name, 1));
  EXPECT_NE(std::strstr(name, "emulated"), nullptr);
  EXPECT_EQ(driver().cuDeviceGetName(name, sizeof name, 2), CUDA_ERROR_INVALID_DEVICE);
  for (int attribute = 1, value = 0; attribute < CU_DEVICE_ATTRIBUTE_MAX; ++attribute) {
    EXPECT_OK(driver().cuDeviceGetAttribute(&value, static_cast<CUdevice_attribute>(attribute), 0));
  }
}

constexpr CUdeviceptr kWanted = protocol::gpu_window(0);
#ifndef __SANITIZE_THREAD__
static_assert(kWanted == 0x200000000000 && protocol::kWindowBytes == 1024 * kGiB);
#endif
constexpr std::size_t kPage = 2 * kMiB;

// A reservation lasts as long as the process.
CUdeviceptr reserved_range() {
  static CUdeviceptr base = 0;
  if (base != 0) return base;
  EXPECT_OK(driver().cuMemAddressReserve(&base, protocol::kWindowBytes, 0, kWanted, 0));
  return base;
}

TEST(EmulatedDriver, MapsOneMemoryAtTwoAddresses) {
  const CUdeviceptr base = reserved_range();
  const CUmemAllocationProp properties{};
  CUmemGenericAllocationHandle handle = 0;
  EXPECT_OK(driver().cuMemCreate(&handle, kPage, &properties, 0));
  EXPECT_OK(driver().cuMemMap(base, kPage, 0, handle, 0));
  EXPECT_OK(driver().cuMemsetD32Async(base, 7, 1, nullptr));
  ASSERT_EQ(driver().cuMemMap(base + kPage, kPage, 0, handle, 0), CUDA_SUCCESS);
  EXPECT_OK(driver().cuMemRelease(handle));
  EXPECT_OK(driver().cuMemUnmap(base, kPage));
  EXPECT_EQ(*reinterpret_cast<int*>(base + kPage), 7);
  EXPECT_OK(driver().cuMemUnmap(base + kPage, kPage));
}

TEST(EmulatedDriver, MapsMemoryAtAChosenAddressAndAccountsForIt) {
  const CUdeviceptr base = reserved_range();
  ASSERT_EQ(base, kWanted);
  std::size_t before = 0, after = 0, total = 0;
  EXPECT_OK(driver().cuMemGetInfo(&before, &total));
  const CUmemAllocationProp properties{};
  CUmemGenericAllocationHandle handle = 0;
  EXPECT_EQ(driver().cuMemCreate(&handle, total + kPage, &properties, 0), CUDA_ERROR_OUT_OF_MEMORY);
  const auto map = [&](CUdeviceptr address) {
    EXPECT_OK(driver().cuMemCreate(&handle, kPage, &properties, 0));
    const CUresult status = driver().cuMemMap(address, kPage, 0, handle, 0);
    EXPECT_OK(driver().cuMemRelease(handle));
    return status;
  };
  EXPECT_OK(map(base));
  EXPECT_OK(map(base + kPage));
  EXPECT_EQ(map(base), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(map(base - kPage), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(driver().cuMemGetInfo(&after, &total));
  EXPECT_EQ(before - after, 2 * kPage);

  EXPECT_OK(driver().cuMemsetD8Async(base, 1, 2 * kPage, nullptr));
  EXPECT_EQ(driver().cuMemsetD8Async(base, 1, 2 * kPage + 1, nullptr), CUDA_ERROR_INVALID_VALUE);
  const Program program(ptx_kernel("mad.wide.u32 %d0, %t, 4, %out; st.u32 [%d0], %t;"));
  EXPECT_OK(program.run("k", {1, 32}, base + kPage - 64));
  EXPECT_EQ(*reinterpret_cast<int*>(base + kPage), 16);

  EXPECT_OK(driver().cuMemUnmap(base, 2 * kPage));
  EXPECT_OK(driver().cuMemGetInfo(&after, &total));
  EXPECT_EQ(after, before);
}

TEST(EmulatedDriver, LaysOutParametersAndTakesThemAsOneBuffer) {
  const Program program(kPtxHeader + R"(.entry k(.param .u8 a, .param .u64 out) { .reg .b64 a64, p;
      ld.param.u8 a64, [a]; ld.param.u64 p, [out]; st.u64 [p], a64; })");
  std::size_t offset = 0, size = 0;
  EXPECT_OK(driver().cuFuncGetParamInfo(program.function("k"), 1, &offset, &size));
  EXPECT_EQ(offset, 8U);
  EXPECT_EQ(driver().cuFuncGetParamInfo(program.function("k"), 2, &offset, &size), CUDA_ERROR_INVALID_VALUE);

  const Buffer<long> out(1);
  CUdeviceptr arguments[] = {0x107, out.address()};
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  const auto launch = [&] {
    return driver().cuLaunchKernel(program.function("k"), 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra);
  };
  EXPECT_EQ(launch(), CUDA_ERROR_INVALID_VALUE);
  size = sizeof arguments;
  EXPECT_OK(launch());
  EXPECT_OK(driver().cuCtxSynchronize());
  EXPECT_EQ(out[0], 7);
}

TEST(EmulatedDriver, ChecksALaunchsShape) {
  const Program program(ptx_kernel(kIncrement));
  const Buffer<int> count(1);
  for (const Shape& shape : {Shape{0, 1}, Shape{1, 0}, Shape{1, 1025}, Shape{1, 1, 64 * kKiB}}) {
    EXPECT_EQ(program.run("k", shape, count.address()), CUDA_ERROR_INVALID_VALUE);
  }
  EXPECT_OK(driver().cuFuncSetAttribute(program.function("k"),
                                        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 64 * kKiB));
  EXPECT_OK(program.run("k", {1, 1, 64 * kKiB}, count.address()));
  EXPECT_EQ(count[0], 1);
}

TEST(EmulatedDriver, ALaunchReturnsWhileItsKernelRuns) {
  const Program program(
      ptx_kernel("wait: ld.volatile.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 0; @%p0 bra wait;"));
  const Buffer<int> go(1);
  CUevent done = nullptr;
  EXPECT_OK(driver().cuEventCreate(&done, 0));
  EXPECT_OK(program.launch("k", {}, go.address()));
  EXPECT_OK(driver().cuEventRecord(done, nullptr));
  EXPECT_EQ(driver().cuEventQuery(done), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(driver().cuStreamQuery(nullptr), CUDA_ERROR_NOT_READY);
  std::atomic_ref(go[0]).store(1);
  EXPECT_OK(driver().cuEventSynchronize(done));
  EXPECT_OK(driver().cuEventQuery(done));
  EXPECT_OK(driver().cuStreamQuery(nullptr));
}

TEST(EmulatedDriver, AStreamThatWaitsLetsAnotherPass) {
  const Buffer<int> flag(1), seen(1);
  CUstream waiter = new_stream(), writer = new_stream();
  EXPECT_OK(driver().cuStreamWaitValue32(waiter, flag.address(), 5, CU_STREAM_WAIT_VALUE_GEQ));
  EXPECT_OK(driver().cuMemcpyDtoDAsync(seen.address(), flag.address(), 4, waiter));
  EXPECT_OK(driver().cuStreamWriteValue32(writer, flag.address(), 6, 0));
  EXPECT_OK(driver().cuStreamSynchronize(waiter));
  EXPECT_EQ(seen[0], 6);
}

TEST(EmulatedDriver, ReplaysACapturedGraph) {
  const Program program(ptx_kernel(kIncrement));
  const Buffer<int> count(1);
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  EXPECT_OK(driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  EXPECT_OK(program.launch("k", {.threads = 5, .stream = stream}, count.address()));
  EXPECT_OK(driver().cuStreamEndCapture(stream, &graph));
  EXPECT_OK(driver().cuGraphInstantiateWithFlags(&executable, graph, 0));
  EXPECT_OK(driver().cuGraphDestroy(graph));
  for (int i = 0; i < 3; ++i) EXPECT_OK(driver().cuGraphLaunch(executable, stream));
  EXPECT_OK(driver().cuStreamSynchronize(stream));
  EXPECT_EQ(count[0], 15);
}

TEST(EmulatedDriver, LinksUnitsThatEachHaveAPrivateName) {
  std::string units[] = {ptx_kernel(".param .b32 r; call (r), f; ld.param.u32 %r0, [r]; ld.global.u32 %r1, "
                                    "[own]; add.u32 %r0, %r0, %r1; st.u32 [%out], %r0;",
                                    ".global .u32 own = 1; .extern .func (.param .b32 r) f();"),
                         kPtxHeader +
                             ".global .u32 own = 20; .visible .func (.param .b32 r) f() { .reg .b32 v; "
                             "ld.global.u32 v, [own]; st.param.b32 [r], v; }"};
  CUlinkState link = nullptr;
  EXPECT_OK(driver().cuLinkCreate(0, nullptr, nullptr, &link));
  for (std::string& unit : units) {
    EXPECT_OK(
        driver().cuLinkAddData(link, CU_JIT_INPUT_PTX, unit.data(), unit.size(), "", 0, nullptr, nullptr));
  }
  void* image = nullptr;
  ASSERT_EQ(driver().cuLinkComplete(link, &image, nullptr), CUDA_SUCCESS);
  const Program program(static_cast<char*>(image));
  EXPECT_OK(driver().cuLinkDestroy(link));
  const Buffer<int> out(1);
  EXPECT_OK(program.run("k", {}, out.address()));
  EXPECT_EQ(out[0], 21);
}

TEST(EmulatedDriver, ExplainsWhyAModuleCannotLoad) {
  const auto expect = [](const std::string& image, CUresult status, const char* cause) {
    const Refusal refusal = try_loading(image);
    EXPECT_EQ(refusal.status, status) << cause;
    EXPECT_NE(refusal.log.find(cause), std::string::npos) << refusal.log;
  };
  expect(fat_binary("machine_code"), CUDA_ERROR_NO_BINARY_FOR_GPU, "holds no PTX");
  expect(fat_binary("language").replace(24, 8, 8, '\xff'), CUDA_ERROR_INVALID_IMAGE, "runs past the end");
  expect(kPtxHeader + "nonsense", CUDA_ERROR_INVALID_PTX, "line 4");
  expect(kPtxHeader + ".global .u32 x[1] = {1, 2};", CUDA_ERROR_INVALID_PTX, "too many initializers");
  expect(kPtxHeader + ".global .u64 x[1 << 61][8];", CUDA_ERROR_INVALID_PTX, "too large");
  expect(kPtxHeader + ".global .u64 x = y;", CUDA_ERROR_INVALID_PTX, "names nothing");
}

}  // namespace
}  // namespace dscuda::server::emulated
