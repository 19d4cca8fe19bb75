// The functions that PTX leaves for the driver to supply: vprintf, __assertfail, malloc and free.
#pragma once

#include "server/backend/emulated/program/code.h"

namespace dscuda::server::emulated {

// Any other name gives a function that fails by that name when it is called.
Code library_function(const std::string& name);

}  // namespace dscuda::server::emulated
