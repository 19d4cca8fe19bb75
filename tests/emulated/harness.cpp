#include "tests/emulated/harness.h"

#include "server/backend/emulated/emulated_driver.h"
#include "tests/support/paths.h"

namespace dscuda::server::emulated {

const std::string kPtxHeader = ".version 9.0\n.target sm_90\n.address_size 64\n";

const Driver& driver() {
  static const Driver table = load_driver(2);
  return table;
}

Program::Program(const std::string& image) {
  EXPECT_OK(driver().cuModuleLoadDataEx(&module_, image.c_str(), 0, nullptr, nullptr));
}

Program::~Program() { EXPECT_OK(driver().cuModuleUnload(module_)); }

CUfunction Program::function(const char* name) const {
  CUfunction function = nullptr;
  EXPECT_OK(driver().cuModuleGetFunction(&function, module_, name)) << name;
  return function;
}

CUresult Program::launch_with(const char* name, const Shape& shape, void** arguments) const {
  CUlaunchAttribute cooperative{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE};
  cooperative.value.cooperative = shape.cooperative;
  const CUlaunchConfig config{shape.blocks, 1, 1, shape.threads, 1, 1, shape.shared_bytes, shape.stream,
                              &cooperative, 1};
  return driver().cuLaunchKernelEx(&config, function(name), arguments, nullptr);
}

std::string fat_binary(const std::string& name) {
  return test::read_file(test::data_path("emulated/" + name + ".fatbin"));
}

std::string ptx_kernel(const std::string& body, const std::string& declarations) {
  return kPtxHeader + declarations +
         ".visible .entry k(.param .u64 argument) {"
         " .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<4>, %t; .reg .b64 %d<4>, %out;"
         " ld.param.u64 %out, [argument]; mov.u32 %t, %tid.x;\n" +
         body + "\nret; }";
}

}  // namespace dscuda::server::emulated
