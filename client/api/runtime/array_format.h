// The elements of arrays and textures: a width for each channel in the runtime, a format and a channel
// count in the driver.
#pragma once

#include <cuda.h>
#include <driver_types.h>

namespace dscuda::client::runtime {

struct ArrayFormat {
  CUarray_format format;
  unsigned channels;
};

ArrayFormat to_driver(const cudaChannelFormatDesc& channels);
cudaChannelFormatDesc to_runtime(ArrayFormat format);

CUDA_ARRAY3D_DESCRIPTOR descriptor_of(CUarray array);

// The unit in which an array is copied: one element, or a square of them in a compressed format.
struct ArrayCell {
  size_t bytes = 1;
  size_t side = 1;
};

ArrayCell cell_of(CUarray array);

}  // namespace dscuda::client::runtime
