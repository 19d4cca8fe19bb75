#include "client/api/runtime/copy_params.h"

#include <algorithm>

#include "client/api/runtime/array_format.h"
#include "client/api/runtime/entry.h"
#include "client/api/runtime/registry.h"
#include "client/api/runtime/twins.h"

namespace dscuda::client::runtime {
namespace {

struct Direction {
  cudaMemcpyKind kind;
  CUmemorytype source;
  CUmemorytype destination;
};

constexpr Direction kDirections[] = {
    {cudaMemcpyHostToHost, CU_MEMORYTYPE_HOST, CU_MEMORYTYPE_HOST},
    {cudaMemcpyHostToDevice, CU_MEMORYTYPE_HOST, CU_MEMORYTYPE_DEVICE},
    {cudaMemcpyDeviceToHost, CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_HOST},
    {cudaMemcpyDeviceToDevice, CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_DEVICE},
    {cudaMemcpyDefault, CU_MEMORYTYPE_UNIFIED, CU_MEMORYTYPE_UNIFIED},
};

Direction direction_of(cudaMemcpyKind kind) {
  for (const Direction& direction : kDirections) {
    if (direction.kind == kind) return direction;
  }
  fail(cudaErrorInvalidMemcpyDirection);
}

cudaMemcpyKind kind_of(CUmemorytype source, CUmemorytype destination) {
  const auto side = [](CUmemorytype type) {
    return type == CU_MEMORYTYPE_ARRAY ? CU_MEMORYTYPE_DEVICE : type;
  };
  for (const Direction& direction : kDirections) {
    if (direction.source == side(source) && direction.destination == side(destination)) return direction.kind;
  }
  return cudaMemcpyDefault;
}

void* within_symbol(const void* symbol, size_t size, size_t offset, CUmemorytype claimed) {
  const Variable variable = variable_of(symbol);
  require(offset <= variable.size && size <= variable.size - offset);
  require(claimed != CU_MEMORYTYPE_HOST, cudaErrorInvalidMemcpyDirection);
  return pointer_to(variable.address + offset);
}

// An end as the driver wants it: only the field that its memory type selects is set.
struct DriverEnd {
  CUmemorytype type;
  void* host = nullptr;
  CUdeviceptr device = 0;
  size_t pitch = 0;
  size_t rows_per_slice = 0;
};

DriverEnd check_end(const CopyEnd& end, CUmemorytype claimed, cudaExtent extent) {
  if (end.array) {
    require(claimed != CU_MEMORYTYPE_HOST, cudaErrorInvalidMemcpyDirection);
    return {.type = CU_MEMORYTYPE_ARRAY};
  }
  DriverEnd checked{.type = claimed, .pitch = end.pitch, .rows_per_slice = end.rows_per_slice};
  // A copy that never steps to another row, or slice, may leave the size of that step unset.
  const bool steps_slices = extent.depth > 1 || end.position.z > 0;
  const bool steps_rows = steps_slices || extent.height > 1 || end.position.y > 0;
  if (steps_rows) {
    require(extent.width <= end.pitch, cudaErrorInvalidPitchValue);
  } else {
    checked.pitch = std::max(end.pitch, end.position.x + extent.width);
  }
  if (steps_slices) {
    require(extent.height <= end.rows_per_slice, cudaErrorInvalidPitchValue);
  } else {
    checked.rows_per_slice = std::max(end.rows_per_slice, end.position.y + extent.height);
  }
  if (claimed == CU_MEMORYTYPE_HOST) {
    checked.host = const_cast<void*>(end.pointer);
  } else {
    checked.device = address_of(end.pointer);
  }
  return checked;
}

// The unit of a copy's extent: that of the arrays that take part, else a byte.
ArrayCell shared_cell(CUarray source, CUarray destination) {
  if (!source && !destination) return {};
  const ArrayCell cell = cell_of(source ? source : destination);
  require(!source || !destination || cell.bytes == cell_of(destination).bytes);
  return cell;
}

size_t cells_in(size_t elements, ArrayCell cell) {
  return elements / cell.side + (elements % cell.side != 0);
}

size_t bytes_in(size_t elements, ArrayCell cell) {
  size_t bytes = 0;
  require(!__builtin_mul_overflow(cells_in(elements, cell), cell.bytes, &bytes));
  return bytes;
}

size_t elements_in(size_t bytes, ArrayCell cell) { return bytes / cell.bytes * cell.side; }

CopyEnd end_of(cudaArray_t array, const cudaPitchedPtr& memory, cudaPos position, ArrayCell cell) {
  require((array == nullptr) != (memory.ptr == nullptr));
  if (!array) return {nullptr, memory.ptr, memory.pitch, memory.ysize, position};
  return {.array = twin(array),
          .position = {bytes_in(position.x, cell), cells_in(position.y, cell), position.z}};
}

cudaPos position_of(CUarray array, cudaPos in_bytes, ArrayCell cell) {
  if (!array) return in_bytes;
  return {elements_in(in_bytes.x, cell), in_bytes.y * cell.side, in_bytes.z};
}

cudaPitchedPtr memory_of(const DriverEnd& end, size_t width) {
  if (end.type == CU_MEMORYTYPE_ARRAY) return {};
  return {end.type == CU_MEMORYTYPE_HOST ? end.host : pointer_to(end.device), end.pitch, width,
          end.rows_per_slice};
}

}  // namespace

LinearCopy copy_to_symbol(const void* symbol, const void* source, size_t size, size_t offset,
                          cudaMemcpyKind kind) {
  return {within_symbol(symbol, size, offset, direction_of(kind).destination), source, size, kind};
}

LinearCopy copy_from_symbol(void* destination, const void* symbol, size_t size, size_t offset,
                            cudaMemcpyKind kind) {
  return {destination, within_symbol(symbol, size, offset, direction_of(kind).source), size, kind};
}

CUDA_MEMCPY3D copy_between(const CopyEnd& destination, const CopyEnd& source, cudaExtent extent,
                           cudaMemcpyKind kind) {
  const Direction direction = direction_of(kind);
  const DriverEnd from = check_end(source, direction.source, extent);
  const DriverEnd to = check_end(destination, direction.destination, extent);
  return {.srcXInBytes = source.position.x,
          .srcY = source.position.y,
          .srcZ = source.position.z,
          .srcMemoryType = from.type,
          .srcHost = from.host,
          .srcDevice = from.device,
          .srcArray = source.array,
          .srcPitch = from.pitch,
          .srcHeight = from.rows_per_slice,
          .dstXInBytes = destination.position.x,
          .dstY = destination.position.y,
          .dstZ = destination.position.z,
          .dstMemoryType = to.type,
          .dstHost = to.host,
          .dstDevice = to.device,
          .dstArray = destination.array,
          .dstPitch = to.pitch,
          .dstHeight = to.rows_per_slice,
          .WidthInBytes = extent.width,
          .Height = extent.height,
          .Depth = extent.depth};
}

CUDA_MEMCPY3D to_driver(const LinearCopy& copy) {
  return copy_between({.pointer = copy.destination}, {.pointer = copy.source}, {copy.size, 1, 1}, copy.kind);
}

CUDA_MEMCPY3D to_driver(const cudaMemcpy3DParms& copy) {
  const ArrayCell cell = shared_cell(twin(copy.srcArray), twin(copy.dstArray));
  return copy_between(
      end_of(copy.dstArray, copy.dstPtr, copy.dstPos, cell),
      end_of(copy.srcArray, copy.srcPtr, copy.srcPos, cell),
      {bytes_in(copy.extent.width, cell), cells_in(copy.extent.height, cell), copy.extent.depth}, copy.kind);
}

cudaMemcpy3DParms to_runtime(const CUDA_MEMCPY3D& copy) {
  CUarray source = copy.srcMemoryType == CU_MEMORYTYPE_ARRAY ? copy.srcArray : nullptr;
  CUarray destination = copy.dstMemoryType == CU_MEMORYTYPE_ARRAY ? copy.dstArray : nullptr;
  const ArrayCell cell = shared_cell(source, destination);
  const size_t width = elements_in(copy.WidthInBytes, cell);
  const DriverEnd from{copy.srcMemoryType, const_cast<void*>(copy.srcHost), copy.srcDevice, copy.srcPitch,
                       copy.srcHeight};
  const DriverEnd to{copy.dstMemoryType, copy.dstHost, copy.dstDevice, copy.dstPitch, copy.dstHeight};
  return {.srcArray = reinterpret_cast<cudaArray_t>(source),
          .srcPos = position_of(source, {copy.srcXInBytes, copy.srcY, copy.srcZ}, cell),
          .srcPtr = memory_of(from, width),
          .dstArray = reinterpret_cast<cudaArray_t>(destination),
          .dstPos = position_of(destination, {copy.dstXInBytes, copy.dstY, copy.dstZ}, cell),
          .dstPtr = memory_of(to, width),
          .extent = {width, copy.Height * cell.side, copy.Depth},
          .kind = kind_of(from.type, to.type)};
}

}  // namespace dscuda::client::runtime
