#include "server/backend/cuda/real_driver.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "common/base/error.h"

namespace dscuda::server::cuda {
namespace {

void* find_entry(void* library, const char* name) {
  if (void* entry = dlsym(library, name)) return entry;
  throw Error(ErrorKind::unimplemented,
              fmt::format("the NVIDIA driver lacks {}. DS-CUDA needs a CUDA 13 driver (580 or later)", name));
}

}  // namespace

Driver load_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) throw Error(ErrorKind::failed, fmt::format("cannot load the NVIDIA driver ({})", dlerror()));
  if (dlsym(library, "dscuda_front_marker")) {
    throw Error(ErrorKind::failed,
                "libcuda.so.1 here is DS-CUDA's client, not the NVIDIA driver. Take its folder off the "
                "library path of dscudad");
  }
  Driver driver{};
  // Two steps, so that the name is the versioned one that cuda.h selects.
#define DSCUDA_TEXT_OF(name) #name
#define DSCUDA_LOAD_ENTRY(name) \
  driver.name = reinterpret_cast<decltype(driver.name)>(find_entry(library, DSCUDA_TEXT_OF(name)));
  DSCUDA_DRIVER_ENTRIES(DSCUDA_LOAD_ENTRY)
  return driver;
}

}  // namespace dscuda::server::cuda
