// The runtime's descriptions of a copy, checked and turned into the driver's.
//
// The runtime counts in array elements when an array takes part and names a direction; the driver counts
// in bytes and gives each end a memory type.
#pragma once

#include <cuda.h>
#include <driver_types.h>

namespace dscuda::client::runtime {

struct LinearCopy {
  void* destination;
  const void* source;
  size_t size;
  cudaMemcpyKind kind;
};

LinearCopy copy_to_symbol(const void* symbol, const void* source, size_t size, size_t offset,
                          cudaMemcpyKind kind);
LinearCopy copy_from_symbol(void* destination, const void* symbol, size_t size, size_t offset,
                            cudaMemcpyKind kind);

// One end of a copy of rows: an array, or else pitched memory. `position.x` is in bytes.
struct CopyEnd {
  CUarray array = nullptr;
  const void* pointer = nullptr;
  size_t pitch = 0;
  size_t rows_per_slice = 0;
  cudaPos position{};
};

// `extent.width` is in bytes.
CUDA_MEMCPY3D copy_between(const CopyEnd& destination, const CopyEnd& source, cudaExtent extent,
                           cudaMemcpyKind kind);

CUDA_MEMCPY3D to_driver(const LinearCopy& copy);
CUDA_MEMCPY3D to_driver(const cudaMemcpy3DParms& copy);
cudaMemcpy3DParms to_runtime(const CUDA_MEMCPY3D& copy);

}  // namespace dscuda::client::runtime
