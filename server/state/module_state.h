// What a loaded module adds to a job's state.
#pragma once

#include <string>
#include <vector>

#include "server/memory.h"

namespace dscuda::server {

struct ModuleState {
  struct Landmark {
    std::string name;  // As a noun phrase: "the variable counter".
    Variable place;
    bool is_state;  // Else a literal or table of the compiler's.
  };

  std::vector<Variable> variables;  // By name.
  std::string hidden;               // ModuleInfo.hiddenState.

  std::string obstacle;             // LooseState.obstacle, as far as the code alone shows it.
  std::vector<Landmark> landmarks;  // Whatever another server would have at another address.
};

// Parses the image, so it takes milliseconds. Any thread on which the context is current may call it.
ModuleState inspect_module(const Backend& backend, CUmodule module, Bytes image);

}  // namespace dscuda::server
