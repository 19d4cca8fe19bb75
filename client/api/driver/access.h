// Who may touch a virtual GPU's memory: that GPU alone.
#pragma once

#include "client/gpu/session.h"

namespace dscuda::client {

inline CUmemAccess_flags access_from(const Session& owner, const CUmemLocation& location) {
  const bool own =
      location.type == CU_MEM_LOCATION_TYPE_DEVICE && std::cmp_equal(location.id, owner.ordinal());
  return own ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

inline void require_own_access(const Session& owner, std::span<const CUmemAccessDesc> accesses) {
  for (const CUmemAccessDesc& access : accesses) {
    if (access.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE &&
        access_from(owner, access.location) == CU_MEM_ACCESS_FLAGS_PROT_NONE) {
      throw CudaError(CUDA_ERROR_INVALID_DEVICE,
                      "a virtual GPU's memory cannot be opened to another GPU or to the host");
    }
  }
}

}  // namespace dscuda::client
