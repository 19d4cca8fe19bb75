#include "server/backend/emulated/emulated_driver.h"

#include "server/backend/emulated/api/context.h"

namespace dscuda::server::emulated {
namespace {

template <class... Arguments>
CUresult not_supported(Arguments...) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

}  // namespace

Driver load_driver(unsigned device_count) {
  Driver driver{};
#define DSCUDA_REFUSE_ENTRY(name) driver.name = not_supported;
  DSCUDA_DRIVER_ENTRIES(DSCUDA_REFUSE_ENTRY)
#undef DSCUDA_REFUSE_ENTRY
  bind_device_entries(driver, device_count);
  bind_memory_entries(driver);
  bind_module_entries(driver);
  bind_launch_entries(driver);
  bind_stream_entries(driver);
  bind_texture_entries(driver);
  return driver;
}

}  // namespace dscuda::server::emulated
