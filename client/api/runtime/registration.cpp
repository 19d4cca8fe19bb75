// The hooks through which nvcc's generated code announces a fat binary; see crt/host_runtime.h.
#include <string>

#include "client/api/runtime/entry.h"
#include "client/api/runtime/registry.h"
#include "common/base/notice.h"

using namespace dscuda::client::runtime;

namespace {

// The handle is opaque to generated code, whatever its type suggests.
Image& image_of(void** handle) { return required(reinterpret_cast<Image*>(handle)); }

}  // namespace

DSCUDA_EXPORT void** __cudaRegisterFatBinary(void* wrapper) {
  Image* image = nullptr;
  entry([&] { image = add_image(wrapper); });
  return reinterpret_cast<void**>(image);
}

// Symbols are usable as soon as they are announced, so the end of the list needs no work.
DSCUDA_EXPORT void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}

DSCUDA_EXPORT void __cudaUnregisterFatBinary(void** handle) {
  entry([&] { remove_image(image_of(handle)); });
}

DSCUDA_EXPORT void __cudaRegisterFunction(void** handle, const char* host_function, char*, const char* name,
                                          int, uint3*, uint3*, dim3*, dim3*, int*) {
  entry([&] { add_symbol(image_of(handle), SymbolKind::kernel, host_function, name); });
}

DSCUDA_EXPORT void __cudaRegisterVar(void** handle, char* host_variable, char*, const char* name, int, size_t,
                                     int, int) {
  entry([&] { add_symbol(image_of(handle), SymbolKind::variable, host_variable, name); });
}

DSCUDA_EXPORT void __cudaRegisterManagedVar(void** handle, void** host_pointer, char*, const char* name, int,
                                            size_t, int, int) {
  entry([&] { add_symbol(image_of(handle), SymbolKind::managed_variable, host_pointer, name); });
}

// Offers an ordinary host variable to device code, which a remote GPU cannot reach. The program may never
// run that code, so it is told, but its first cudaGetLastError is left clean.
DSCUDA_EXPORT void __cudaRegisterHostVar() { dscuda::client::refuse("__cudaRegisterHostVar"); }

// Generated code calls this before it touches a __managed__ variable, and goes on whatever the answer.
DSCUDA_EXPORT char __cudaInitModule(void** handle) {
  const cudaError_t status = in_context([&] { bind_managed_variables(image_of(handle)); });
  if (status == cudaSuccess || status == cudaErrorCudartUnloading) return 1;
  entry([&] {
    dscuda::notify_once(dscuda::NoticeLevel::error,
                        std::string("cannot allocate the program's __managed__ variables (") +
                            cudaGetErrorString(status) + "), so using one will crash. Try: dscudactl doctor");
  });
  return 0;
}
