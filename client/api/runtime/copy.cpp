// Copies of every shape.
#include <algorithm>
#include <optional>

#include "client/api/runtime/array_format.h"
#include "client/api/runtime/copy_params.h"
#include "client/api/runtime/entry.h"
#include "client/api/runtime/twins.h"

using namespace dscuda::client::runtime;

namespace {

// The stream of an asynchronous copy; none for a synchronous one.
using Order = std::optional<cudaStream_t>;
constexpr Order kSynchronous;

CUresult submit(const LinearCopy& copy, Order stream) {
  const CUdeviceptr to = address_of(copy.destination);
  const CUdeviceptr from = address_of(copy.source);
  const size_t size = copy.size;
  switch (copy.kind) {
    case cudaMemcpyHostToDevice:
      return stream ? cuMemcpyHtoDAsync(to, copy.source, size, *stream) : cuMemcpyHtoD(to, copy.source, size);
    case cudaMemcpyDeviceToHost:
      return stream ? cuMemcpyDtoHAsync(copy.destination, from, size, *stream)
                    : cuMemcpyDtoH(copy.destination, from, size);
    case cudaMemcpyDeviceToDevice:
      return stream ? cuMemcpyDtoDAsync(to, from, size, *stream) : cuMemcpyDtoD(to, from, size);
    case cudaMemcpyHostToHost:
    case cudaMemcpyDefault:
      return stream ? cuMemcpyAsync(to, from, size, *stream) : cuMemcpy(to, from, size);
  }
  fail(cudaErrorInvalidMemcpyDirection);
}

bool is_empty(cudaExtent extent) { return extent.width == 0 || extent.height == 0 || extent.depth == 0; }

CUresult submit(const CUDA_MEMCPY3D& copy, Order stream) {
  if (is_empty({copy.WidthInBytes, copy.Height, copy.Depth})) return CUDA_SUCCESS;
  return stream ? cuMemcpy3DAsync(&copy, *stream) : cuMemcpy3D(&copy);
}

cudaError_t copy_linear(const LinearCopy& copy, Order stream) {
  return in_context([&] { return copy.size == 0 ? CUDA_SUCCESS : submit(copy, stream); });
}

cudaError_t copy_peer(void* destination, int destination_device, const void* source, int source_device,
                      size_t size, Order stream) {
  return in_context([&] {
    CUcontext to_context = primary_context(device_at(destination_device));
    CUcontext from_context = primary_context(device_at(source_device));
    const CUdeviceptr to = address_of(destination);
    const CUdeviceptr from = address_of(source);
    if (size == 0) return CUDA_SUCCESS;
    return stream ? cuMemcpyPeerAsync(to, to_context, from, from_context, size, *stream)
                  : cuMemcpyPeer(to, to_context, from, from_context, size);
  });
}

CopyEnd pitched(const void* pointer, size_t pitch) { return {.pointer = pointer, .pitch = pitch}; }

CopyEnd in_array(cudaArray_const_t array, size_t x, size_t y) {
  return {.array = twin(array), .position = {x, y, 0}};
}

cudaError_t copy_2d(const CopyEnd& destination, const CopyEnd& source, size_t width, size_t height,
                    cudaMemcpyKind kind, Order stream) {
  return in_context([&] {
    if (width == 0 || height == 0) return CUDA_SUCCESS;
    require(destination.array || destination.pointer);
    require(source.array || source.pointer);
    return submit(copy_between(destination, source, {width, height, 1}, kind), stream);
  });
}

cudaError_t copy_3d(const cudaMemcpy3DParms* copy, Order stream) {
  return in_context([&] { return submit(to_driver(required(copy)), stream); });
}

cudaError_t copy_3d_peer(const cudaMemcpy3DPeerParms* peer, Order stream) {
  return in_context([&] {
    const cudaMemcpy3DPeerParms& p = required(peer);
    const cudaMemcpy3DParms plain{p.srcArray, p.srcPos, p.srcPtr, p.dstArray,
                                  p.dstPos,   p.dstPtr, p.extent, cudaMemcpyDeviceToDevice};
    // The peer form has its contexts where the plain one has reserved fields.
    auto copy = std::bit_cast<CUDA_MEMCPY3D_PEER>(to_driver(plain));
    copy.srcContext = primary_context(device_at(p.srcDevice));
    copy.dstContext = primary_context(device_at(p.dstDevice));
    if (is_empty(p.extent)) return CUDA_SUCCESS;
    return stream ? cuMemcpy3DPeerAsync(&copy, *stream) : cuMemcpy3DPeer(&copy);
  });
}

// Walks an end of a copy that treats an array as its rows laid end to end.
class RowCursor {
 public:
  RowCursor(const CopyEnd& start, size_t size) : end_(start) {
    require(start.array || start.pointer);
    if (!start.array) return;
    const CUDA_ARRAY3D_DESCRIPTOR shape = descriptor_of(start.array);
    const ArrayCell cell = cell_of(start.array);
    const size_t rows = (std::max<size_t>(shape.Height, 1) + cell.side - 1) / cell.side;
    row_bytes_ = (shape.Width + cell.side - 1) / cell.side * cell.bytes;
    const cudaPos& at = start.position;
    require(at.x < row_bytes_ && at.y < rows && size <= (rows - at.y) * row_bytes_ - at.x);
  }

  size_t left_in_row() const { return end_.array ? row_bytes_ - end_.position.x : SIZE_MAX; }
  bool can_take_rows_of(size_t width) const { return !end_.array || width == row_bytes_; }

  CopyEnd take(size_t width, size_t rows) {
    CopyEnd taken = end_;
    taken.pitch = width;
    if (end_.array) {
      const size_t reached = end_.position.x + width * rows;
      end_.position = {reached % row_bytes_, end_.position.y + reached / row_bytes_, 0};
    } else {
      end_.pointer = static_cast<const char*>(end_.pointer) + width * rows;
    }
    return taken;
  }

 private:
  CopyEnd end_;
  size_t row_bytes_ = 0;
};

cudaError_t copy_wrapping(const CopyEnd& destination, const CopyEnd& source, size_t size, cudaMemcpyKind kind,
                          Order stream) {
  return in_context([&] {
    if (size == 0) return;
    RowCursor to(destination, size);
    RowCursor from(source, size);
    for (size_t left = size; left > 0;) {
      const size_t width = std::min({left, to.left_in_row(), from.left_in_row()});
      const size_t rows = to.can_take_rows_of(width) && from.can_take_rows_of(width) ? left / width : 1;
      check(
          submit(copy_between(to.take(width, rows), from.take(width, rows), {width, rows, 1}, kind), stream));
      left -= width * rows;
    }
  });
}

}  // namespace

DSCUDA_EXPORT cudaError_t cudaMemcpy(void* destination, const void* source, size_t size,
                                     cudaMemcpyKind kind) {
  return copy_linear({destination, source, size, kind}, kSynchronous);
}

DSCUDA_EXPORT cudaError_t cudaMemcpyAsync(void* destination, const void* source, size_t size,
                                          cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_linear({destination, source, size, kind}, stream);
}

DSCUDA_EXPORT cudaError_t cudaMemcpyPeer(void* destination, int destination_device, const void* source,
                                         int source_device, size_t size) {
  return copy_peer(destination, destination_device, source, source_device, size, kSynchronous);
}

DSCUDA_EXPORT cudaError_t cudaMemcpyPeerAsync(void* destination, int destination_device, const void* source,
                                              int source_device, size_t size, cudaStream_t stream) {
  return copy_peer(destination, destination_device, source, source_device, size, stream);
}

DSCUDA_EXPORT cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* source, size_t size,
                                             size_t offset, cudaMemcpyKind kind) {
  return in_context([&] { return submit(copy_to_symbol(symbol, source, size, offset, kind), kSynchronous); });
}

DSCUDA_EXPORT cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* source, size_t size,
                                                  size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  return in_context([&] { return submit(copy_to_symbol(symbol, source, size, offset, kind), stream); });
}

DSCUDA_EXPORT cudaError_t cudaMemcpyFromSymbol(void* destination, const void* symbol, size_t size,
                                               size_t offset, cudaMemcpyKind kind) {
  return in_context(
      [&] { return submit(copy_from_symbol(destination, symbol, size, offset, kind), kSynchronous); });
}

DSCUDA_EXPORT cudaError_t cudaMemcpyFromSymbolAsync(void* destination, const void* symbol, size_t size,
                                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  return in_context(
      [&] { return submit(copy_from_symbol(destination, symbol, size, offset, kind), stream); });
}

DSCUDA_EXPORT cudaError_t cudaMemcpy2D(void* destination, size_t destination_pitch, const void* source,
                                       size_t source_pitch, size_t width, size_t height,
                                       cudaMemcpyKind kind) {
  return copy_2d(pitched(destination, destination_pitch), pitched(source, source_pitch), width, height, kind,
                 kSynchronous);
}

DSCUDA_EXPORT cudaError_t cudaMemcpy2DAsync(void* destination, size_t destination_pitch, const void* source,
                                            size_t source_pitch, size_t width, size_t height,
                                            cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_2d(pitched(destination, destination_pitch), pitched(source, source_pitch), width, height, kind,
                 stream);
}

DSCUDA_EXPORT cudaError_t cudaMemcpy2DToArray(cudaArray_t destination, size_t x, size_t y, const void* source,
                                              size_t pitch, size_t width, size_t height,
                                              cudaMemcpyKind kind) {
  return copy_2d(in_array(destination, x, y), pitched(source, pitch), width, height, kind, kSynchronous);
}

DSCUDA_EXPORT cudaError_t cudaMemcpy2DToArrayAsync(cudaArray_t destination, size_t x, size_t y,
                                                   const void* source, size_t pitch, size_t width,
                                                   size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_2d(in_array(destination, x, y), pitched(source, pitch), width, height, kind, stream);
}

DSCUDA_EXPORT cudaError_t cudaMemcpy2DFromArray(void* destination, size_t pitch, cudaArray_const_t source,
                                                size_t x, size_t y, size_t width, size_t height,
                                                cudaMemcpyKind kind) {
  return copy_2d(pitched(destination, pitch), in_array(source, x, y), width, height, kind, kSynchronous);
}

DSCUDA_EXPORT cudaError_t cudaMemcpy2DFromArrayAsync(void* destination, size_t pitch,
                                                     cudaArray_const_t source, size_t x, size_t y,
                                                     size_t width, size_t height, cudaMemcpyKind kind,
                                                     cudaStream_t stream) {
  return copy_2d(pitched(destination, pitch), in_array(source, x, y), width, height, kind, stream);
}

DSCUDA_EXPORT cudaError_t cudaMemcpy2DArrayToArray(cudaArray_t destination, size_t to_x, size_t to_y,
                                                   cudaArray_const_t source, size_t from_x, size_t from_y,
                                                   size_t width, size_t height, cudaMemcpyKind kind) {
  return copy_2d(in_array(destination, to_x, to_y), in_array(source, from_x, from_y), width, height, kind,
                 kSynchronous);
}

DSCUDA_EXPORT cudaError_t cudaMemcpyToArray(cudaArray_t destination, size_t x, size_t y, const void* source,
                                            size_t size, cudaMemcpyKind kind) {
  return copy_wrapping(in_array(destination, x, y), {.pointer = source}, size, kind, kSynchronous);
}

DSCUDA_EXPORT cudaError_t cudaMemcpyToArrayAsync(cudaArray_t destination, size_t x, size_t y,
                                                 const void* source, size_t size, cudaMemcpyKind kind,
                                                 cudaStream_t stream) {
  return copy_wrapping(in_array(destination, x, y), {.pointer = source}, size, kind, stream);
}

DSCUDA_EXPORT cudaError_t cudaMemcpyFromArray(void* destination, cudaArray_const_t source, size_t x, size_t y,
                                              size_t size, cudaMemcpyKind kind) {
  return copy_wrapping({.pointer = destination}, in_array(source, x, y), size, kind, kSynchronous);
}

DSCUDA_EXPORT cudaError_t cudaMemcpyFromArrayAsync(void* destination, cudaArray_const_t source, size_t x,
                                                   size_t y, size_t size, cudaMemcpyKind kind,
                                                   cudaStream_t stream) {
  return copy_wrapping({.pointer = destination}, in_array(source, x, y), size, kind, stream);
}

DSCUDA_EXPORT cudaError_t cudaMemcpyArrayToArray(cudaArray_t destination, size_t to_x, size_t to_y,
                                                 cudaArray_const_t source, size_t from_x, size_t from_y,
                                                 size_t size, cudaMemcpyKind kind) {
  return copy_wrapping(in_array(destination, to_x, to_y), in_array(source, from_x, from_y), size, kind,
                       kSynchronous);
}

DSCUDA_EXPORT cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* copy) { return copy_3d(copy, kSynchronous); }

DSCUDA_EXPORT cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* copy, cudaStream_t stream) {
  return copy_3d(copy, stream);
}

DSCUDA_EXPORT cudaError_t cudaMemcpy3DPeer(const cudaMemcpy3DPeerParms* copy) {
  return copy_3d_peer(copy, kSynchronous);
}

DSCUDA_EXPORT cudaError_t cudaMemcpy3DPeerAsync(const cudaMemcpy3DPeerParms* copy, cudaStream_t stream) {
  return copy_3d_peer(copy, stream);
}

DSCUDA_EXPORT cudaError_t cudaMemcpyBatchAsync(void* const* destinations, const void* const* sources,
                                               const size_t* sizes, size_t count,
                                               cudaMemcpyAttributes* attributes, size_t* attribute_starts,
                                               size_t attribute_count, cudaStream_t stream) {
  return forward_to(cuMemcpyBatchAsync, as_addresses(destinations), as_addresses(sources),
                    const_cast<size_t*>(sizes), count, twin(attributes), attribute_starts, attribute_count,
                    stream);
}

DSCUDA_EXPORT cudaError_t cudaMemcpy3DBatchAsync(size_t count, cudaMemcpy3DBatchOp* copies,
                                                 unsigned long long flags, cudaStream_t stream) {
  return forward_to(cuMemcpy3DBatchAsync, count, twin(copies), flags, stream);
}
