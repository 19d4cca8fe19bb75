// Turns dscudacpp's arguments into nvcc's.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dscuda::dscudacpp {

using Arguments = std::vector<std::string>;

// The user's arguments, made to define __DSCUDA__ and to link the client that is in `library_folder`.
// Throws Error for bad usage, and for a folder that nvcc cannot hand to the linker.
Arguments client_arguments(const Arguments& given, const std::string& library_folder);

// What to add so that every architecture compiled for keeps its PTX. `plan` is the output of
// `nvcc --dryrun`: nvcc itself is the only sure reader of -arch=native, option files and its variables.
Arguments ptx_arguments(std::string_view plan);

}  // namespace dscuda::dscudacpp
