// System kernels that are loaded while the server is warm. A driver that cannot load them, say one older than
// the toolkit, must not keep ordinary jobs away, so the failure waits for their first use.
#pragma once

#include "server/state/system_kernels.h"

namespace dscuda::server {

class WarmKernels {
 public:
  explicit WarmKernels(const Backend& backend) : backend_(backend) {
    try {
      **this;
    } catch (const CudaError&) {
    }
  }

  SystemKernels& operator*() {
    return kernels_ ? *kernels_ : kernels_.emplace(backend_, backend_.emulated());
  }
  SystemKernels* operator->() { return &**this; }

 private:
  const Backend& backend_;
  std::optional<SystemKernels> kernels_;
};

}  // namespace dscuda::server
