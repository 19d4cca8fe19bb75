// Entry points that lead into the core, which is loaded by the first call of any of them.
//
// A library that holds a jump table needs libc alone. The core and its dependencies stay out of the
// global scope, where they could capture the program's own ZeroMQ, and a program that never calls CUDA
// never pays for them.
#pragma once

#include <climits>
#include <span>
#include <string_view>

namespace dscuda::front {

// In sorted order.
std::span<const std::string_view> entry_point_names();

// Null if the table has no such name.
const void* find_entry_point(std::string_view name);

// The path of `file` in the folder that really holds this library, wherever links to it lie.
bool path_beside_this_library(const char* file, char (&path)[PATH_MAX]);

}  // namespace dscuda::front
