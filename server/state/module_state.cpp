#include "server/state/module_state.h"

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/servers/text_file.h"
#include "preprocessor/fat_binary.h"
#include "preprocessor/variables.h"
#include "server/backend/emulated/program/image.h"

namespace dscuda::server {
namespace {

ModuleVariables variables_in(const Backend& backend, Bytes image) {
  if (backend.emulated() && !fat_binary::has_magic(image)) {  // It may be the emulator's linked PTX.
    ModuleVariables variables;
    for (const std::string& unit : emulated::ptx_units(image)) add_ptx_variables(unit, variables);
    return variables;
  }
  const unsigned architecture = 10 * backend.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                                backend.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  return list_variables(image, {architecture, !backend.emulated()});
}

}  // namespace

ModuleState inspect_module(const Backend& backend, CUmodule module, Bytes image) {
  ModuleVariables listed;
  try {
    listed = variables_in(backend, image);
  } catch (const Error& error) {
    return {{}, fmt::format("variables that cannot be listed ({})", printable(error.what()))};
  }
  ModuleState state;
  for (const auto& [name, traits] : listed.by_name) {
    Variable variable{};
    const CUresult status =
        backend.driver().cuModuleGetGlobal(&variable.address, &variable.bytes, module, name.c_str());
    if (status != CUDA_ERROR_NOT_FOUND && status != CUDA_ERROR_INVALID_VALUE) check(status);
    if (status == CUDA_SUCCESS && variable.bytes > 0) state.variables.push_back(variable);
    if (traits.writable && (status != CUDA_SUCCESS || traits.ambiguous)) {
      state.hidden = fmt::format("the variable {}, which the driver cannot find", printable(name, 200));
    }
  }
  if (listed.uses_heap) state.hidden = "the in-kernel heap";
  if (!state.hidden.empty()) state.obstacle = "the program uses " + state.hidden;
  return state;
}

}  // namespace dscuda::server
