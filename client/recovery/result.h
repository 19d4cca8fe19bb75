// An answer, or a device's whole state, reduced to what is compared.
#pragma once

#include <cuda.h>

#include <utility>

#include "common/base/bytes.h"

namespace dscuda::client {

struct Result {
  CUresult status = CUDA_SUCCESS;
  std::uint64_t digest = 0;

  bool operator==(const Result&) const = default;
  bool operator<(const Result& other) const {
    return std::pair(status, digest) < std::pair(other.status, other.digest);
  }
};

// What a server's GPU would make of the same bytes.
std::uint64_t digest_of(Bytes bytes);

}  // namespace dscuda::client
