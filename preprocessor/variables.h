// Lists a module's variables, which the driver has no call for.
//
// An image may come from the network, so every offset in it is checked. Faults are thrown as Error.
#pragma once

#include <map>
#include <string>

#include "common/base/bytes.h"

namespace dscuda {

struct ModuleVariables {
  struct Variable {
    bool writable = false;   // By device code.
    bool ambiguous = false;  // Several translation units each have one of this name.
  };

  // Less the literals and tables that the compiler makes: nothing writes them, and they differ
  // between architectures.
  std::map<std::string, Variable> by_name;
  bool uses_heap = false;
};

struct LoadTarget {
  unsigned architecture;  // 90 for compute capability 9.0.
  bool runs_machine_code;
};

// `image` is PTX, a cubin or a fat binary. Of a fat binary, only what `target` would load is read.
ModuleVariables list_variables(Bytes image, LoadTarget target);

// For PTX that was linked from several texts.
void add_ptx_variables(std::string_view text, ModuleVariables& variables);

}  // namespace dscuda
