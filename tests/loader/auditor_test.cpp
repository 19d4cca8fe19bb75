#include <gmock/gmock.h>

#include "tests/loader/installation.h"

namespace dscuda::loader {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using Auditor = Installation;

TEST_F(Auditor, BeatsARunPath) {
  EXPECT_EQ(
      run(R"(nvcc count.cpp -cudart shared -Xlinker "--disable-new-dtags,-rpath,$NVIDIA"; through ./a.out)"),
      "runtime 42\n");
}

TEST_F(Auditor, ServesTheDriverApi) {
  EXPECT_EQ(run("nvcc driver.cpp -Lclient/lib -lcuda; through ./a.out"), "driver 43\n");
}

TEST_F(Auditor, CatchesDlopenByAnyName) {
  const std::string runtime = "cudaGetDeviceCount 42\n", driver = "cuDeviceGetCount 43\n";
  EXPECT_EQ(run(R"(c++ open.cpp
                   through ./a.out "$NVIDIA"/libcudart.so{,.13} libcudart.so.13 libcuda.so{,.1} /absent/libcuda.so.1)"),
            runtime + runtime + runtime + driver + driver + driver);
}

TEST_F(Auditor, ServesWheelsThatEachRenamedTheRuntime) {
  EXPECT_EQ(run(R"(nvcc count.cpp -shared -cudart shared -Xcompiler -fPIC -o first.so; cp first.so second.so
                   for wheel in first:0123abcd second:4567cdef; do
                     name=libcudart-${wheel#*:}.so.13
                     cp "$NVIDIA/libcudart.so.13" "$name"
                     patchelf --replace-needed libcudart.so.13 "$name" "${wheel%:*}.so"
                     patchelf --force-rpath --set-rpath '$ORIGIN' "${wheel%:*}.so"
                   done
                   nvcc -c count.cpp
                   c++ count.o -Wl,--no-as-needed ./first.so ./second.so "$NVIDIA/libcudart.so.13"
                   through ./a.out)"),
            "runtime 42\nruntime 42\nruntime 42\n");
}

TEST_F(Auditor, RebindsAStaticRuntimeDownToItsShortestEntryPoints) {
  const std::string launched = "register kernel\nlaunch 3 5 7\n";
  EXPECT_EQ(run(R"(nvcc -c project/launch.cu -Xcompiler -fPIE
                   nvcc launch.o -Xcompiler -pie; through ./a.out
                   nvcc launch.o -Xcompiler -no-pie; through ./a.out)"),
            launched + launched);
}

TEST_F(Auditor, RebindsBeforeAnyConstructorHoweverTheFileIsLoaded) {
  EXPECT_EQ(run(R"(nvcc count.cpp -o program; through ./program
                   strip --strip-debug program; PATH=$PWD through program
                   nvcc count.cpp -shared -Xcompiler -fPIC -o library.so
                   c++ open.cpp -Wl,--no-as-needed ./library.so; through ./a.out
                   c++ open.cpp; through ./a.out ./library.so)"),
            "runtime 42\nruntime 42\nruntime 42\nruntime 42\n");
}

TEST_F(Auditor, NamesAStrippedRuntimeAndTheCure) {
  const auto names = [](const std::string& file) {
    return AllOf(HasSubstr("dscuda: " + file + " holds a static CUDA runtime"), HasSubstr("-cudart shared"),
                 Not(HasSubstr("runtime 42")));
  };
  EXPECT_THAT(run("nvcc count.cpp -o program; strip program; through ./program"), names("./program"));
  EXPECT_THAT(run(R"(nvcc count.cpp -shared -Xcompiler -fPIC -o library.so; strip library.so
                     c++ open.cpp; through ./a.out ./library.so)"),
              names("./library.so"));
}

TEST_F(Auditor, NamesAnotherCudaVersion) {
  EXPECT_THAT(run("c++ open.cpp; through ./a.out libcudart.so.12"),
              AllOf(HasSubstr("./a.out uses the runtime of another CUDA version (libcudart.so.12)"),
                    HasSubstr("CUDA 13")));
  EXPECT_THAT(
      run(R"(echo 'static __attribute__((used)) void cudaThreadExit() {}' >older.c
                     nvcc count.cpp older.c; through ./a.out)"),
      AllOf(HasSubstr("./a.out uses the runtime of another CUDA version"), Not(HasSubstr("runtime 42"))));
}

TEST_F(Auditor, LeavesOtherProgramsAlone) {
  EXPECT_EQ(run(R"sh(through bash -c 'c++ open.cpp && ./a.out libm.so.6 && echo compiled'
                     through python3 -c 'import ctypes, ssl; print(ctypes.CDLL(None).abs(-3))'
                     through grep -c -e libcuda -e dscuda_core /proc/self/maps)sh"),
            "compiled\n3\n0\nexit 1\n");
}

TEST_F(Auditor, LeavesRoomForStaticTlsAndForSmallStacks) {
  EXPECT_EQ(run(R"(for size in 8 1500 300000; do
                     c++ small_stack.cpp -DTLS_SIZE=$size -DAS_LIBRARY -shared -fPIC -o library.so
                     c++ small_stack.cpp -DTLS_SIZE=$size ./library.so; through ./a.out "$size bytes"
                   done
                   echo '#!./a.out' >script; chmod +x script; through ./script)"),
            "ran 2 8 bytes\nran 2 1500 bytes\nran 2 300000 bytes\nran 2 ./script\n");
}

TEST_F(Auditor, NeverStartsAProgramAgainOnceItHasRun) {
  EXPECT_THAT(run(R"(c++ small_stack.cpp -DTLS_SIZE=300000 -DAS_LIBRARY -shared -fPIC -o library.so
                     c++ open.cpp; through ./a.out ./library.so)"),
              HasSubstr("static TLS"));
}

}  // namespace
}  // namespace dscuda::loader
