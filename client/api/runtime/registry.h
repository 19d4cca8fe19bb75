// The kernels and variables that nvcc's generated code announces, found by their host addresses.
//
// Announcing only takes notes: a fat binary goes to the driver layer when something in it is first used.
// The registry's lock is never held across a driver call, so exit and fork never wait for a server.
#pragma once

#include <cuda.h>

#include <cstddef>

namespace dscuda::client::runtime {

// One fat binary in the program or in one of its shared libraries.
struct Image;

enum class SymbolKind { kernel, variable, managed_variable };

Image* add_image(const void* wrapper);

// For a managed variable, `host_address` is that of the pointer through which host code reaches it.
void add_symbol(Image& image, SymbolKind kind, const void* host_address, const char* name);

// Points the image's host code at its managed variables.
void bind_managed_variables(Image& image);

// Runs at dlclose and at exit, which look the same from here. It therefore calls nothing in the driver
// layer: the image's library is unloaded when the next image is loaded.
void remove_image(Image& image);

// `function` is a kernel's host address, or already a driver handle, which the runtime accepts as well.
CUkernel kernel_of(const void* function);

inline CUfunction function_of(const void* function) {
  return reinterpret_cast<CUfunction>(kernel_of(function));
}

// The reverse of kernel_of, or null for a kernel that no image announced.
const void* host_address_of(CUkernel kernel);

struct Variable {
  CUdeviceptr address = 0;
  size_t size = 0;
};

// In the current context.
Variable variable_of(const void* symbol);

}  // namespace dscuda::client::runtime
