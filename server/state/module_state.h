// What a loaded module adds to a job's state.
#pragma once

#include <string>
#include <vector>

#include "server/memory.h"

namespace dscuda::server {

struct ModuleState {
  std::vector<Variable> variables;  // By name.
  std::string hidden;               // ModuleInfo.hiddenState.
};

ModuleState inspect_module(const Backend& backend, CUmodule module, Bytes image);

}  // namespace dscuda::server
