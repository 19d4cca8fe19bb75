// Filling device memory with a byte.
#include <optional>

#include "client/api/runtime/entry.h"
#include "client/api/runtime/twins.h"

using namespace dscuda::client::runtime;

namespace {

CUresult fill_rows(CUdeviceptr start, size_t pitch, unsigned char byte, size_t width, size_t rows,
                   std::optional<cudaStream_t> stream) {
  if (rows == 1)
    return stream ? cuMemsetD8Async(start, byte, width, *stream) : cuMemsetD8(start, byte, width);
  require(width <= pitch);
  return stream ? cuMemsetD2D8Async(start, pitch, byte, width, rows, *stream)
                : cuMemsetD2D8(start, pitch, byte, width, rows);
}

cudaError_t fill(const cudaPitchedPtr& memory, int value, cudaExtent extent,
                 std::optional<cudaStream_t> stream) {
  return in_context([&] {
    if (extent.width == 0 || extent.height == 0 || extent.depth == 0) return;
    require(extent.depth == 1 || extent.height <= memory.ysize);
    size_t rows = extent.height;
    size_t slices = extent.depth;
    // Whole slices are one run of rows.
    if (rows == memory.ysize) require(!__builtin_mul_overflow(rows, std::exchange(slices, 1), &rows));
    for (size_t slice = 0; slice < slices; ++slice) {
      const CUdeviceptr start = address_of(memory.ptr) + slice * memory.ysize * memory.pitch;
      check(fill_rows(start, memory.pitch, static_cast<unsigned char>(value), extent.width, rows, stream));
    }
  });
}

}  // namespace

DSCUDA_EXPORT cudaError_t cudaMemset(void* pointer, int value, size_t size) {
  return fill({pointer}, value, {size, 1, 1}, std::nullopt);
}

DSCUDA_EXPORT cudaError_t cudaMemsetAsync(void* pointer, int value, size_t size, cudaStream_t stream) {
  return fill({pointer}, value, {size, 1, 1}, stream);
}

DSCUDA_EXPORT cudaError_t cudaMemset2D(void* pointer, size_t pitch, int value, size_t width, size_t height) {
  return fill({pointer, pitch}, value, {width, height, 1}, std::nullopt);
}

DSCUDA_EXPORT cudaError_t cudaMemset2DAsync(void* pointer, size_t pitch, int value, size_t width,
                                            size_t height, cudaStream_t stream) {
  return fill({pointer, pitch}, value, {width, height, 1}, stream);
}

DSCUDA_EXPORT cudaError_t cudaMemset3D(cudaPitchedPtr memory, int value, cudaExtent extent) {
  return fill(memory, value, extent, std::nullopt);
}

DSCUDA_EXPORT cudaError_t cudaMemset3DAsync(cudaPitchedPtr memory, int value, cudaExtent extent,
                                            cudaStream_t stream) {
  return fill(memory, value, extent, stream);
}
