#include <gmock/gmock.h>

#include "tests/loader/installation.h"

namespace dscuda::loader {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Front = Installation;

TEST_F(Front, ExportsWhatNvidiasRuntimeDoesUnderItsVersion) {
  EXPECT_EQ(run(R"sh(exports() { nm -D --defined-only "$1" | cut -d' ' -f3 | LC_ALL=C sort; }
                     diff <(exports "$NVIDIA/libcudart.so.13") <(exports client/lib/libcudart.so.13) | grep '^[<>]')sh"),
            "> dscudaBroadcast@@libcudart.so.13\n"
            "> dscudaCallLibrary@@libcudart.so.13\n"
            "> dscudaGetAutoVerb@@libcudart.so.13\n"
            "> dscudaMemcopies@@libcudart.so.13\n"
            "> dscudaNredundancy@@libcudart.so.13\n"
            "> dscudaRefuseLibraryCall@@libcudart.so.13\n"
            "> dscudaSetAutoVerb@@libcudart.so.13\n"
            "> dscudaSetErrorHandler@@libcudart.so.13\n"
            "> dscudaWriteReport@@libcudart.so.13\n"
            "> dscuda_front_marker@@libcudart.so.13\n");
}

TEST_F(Front, ExportsNothingElseAndNeedsLibcAlone) {
  EXPECT_EQ(run(R"(nm -D --defined-only client/lib/libcuda.so.1 | cut -d' ' -f3 | grep -v '^cu[A-Z]'
                   for file in client/lib/libcuda*.so client/lib/libdscuda_audit.so; do
                     objdump -p "$file" | awk '$1 == "NEEDED" { print $2 }'
                   done | sort -u)"),
            "dscuda_front_marker\nlibc.so.6\n");
}

TEST_F(Front, PassesArgumentsInRegistersAndOnTheStack) {
  const std::string copy = "copy 0x1 2 0x3 4 5 6 4 0x8\nstatus 12\n";
  EXPECT_EQ(run("nvcc arguments.cpp -cudart shared -Lclient/lib -lcuda; LD_LIBRARY_PATH=client/lib ./a.out"),
            "clamp 1.5 2.5\n" + copy + copy);
}

TEST_F(Front, KeepsTheCorePrivateAndFindsItThroughALink) {
  EXPECT_EQ(run("c++ open.cpp; ln -s client/lib/libcuda.so.1 .; ./a.out ./libcuda.so.1 ./libcuda.so.1"),
            "cuDeviceGetCount 43\ncuDeviceGetCount 43\n");
}

TEST_F(Front, NamesAMissingCore) {
  EXPECT_THAT(run("c++ open.cpp; rm client/lib/libdscuda_core.so; ./a.out client/lib/libcuda.so.1"),
              AllOf(HasSubstr("dscuda: cannot use libdscuda_core.so"), HasSubstr("exit 127")));
}

}  // namespace
}  // namespace dscuda::loader
