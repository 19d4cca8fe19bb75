#include "server/state/region.h"

#include <fmt/core.h>

#include "common/protocol/box.h"

namespace dscuda::server {
namespace {

// The unit in which the driver copies an array: a texel, or a compressed square of them.
struct Element {
  std::size_t bytes;
  std::size_t side = 1;
};

Element element_of(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  const std::size_t channels = shape.NumChannels;
  switch (shape.Format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
    case CU_AD_FORMAT_UNORM_INT8X1 ... CU_AD_FORMAT_UNORM_INT8X4:
    case CU_AD_FORMAT_SNORM_INT8X1 ... CU_AD_FORMAT_SNORM_INT8X4:
      return {channels};
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
    case CU_AD_FORMAT_UNORM_INT16X1 ... CU_AD_FORMAT_UNORM_INT16X4:
    case CU_AD_FORMAT_SNORM_INT16X1 ... CU_AD_FORMAT_SNORM_INT16X4:
      return {2 * channels};
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return {4 * channels};
    case CU_AD_FORMAT_UNORM_INT_101010_2:
      return {4};
    case CU_AD_FORMAT_BC1_UNORM ... CU_AD_FORMAT_BC1_UNORM_SRGB:
    case CU_AD_FORMAT_BC4_UNORM ... CU_AD_FORMAT_BC4_SNORM:
      return {8, 4};
    case CU_AD_FORMAT_BC2_UNORM ... CU_AD_FORMAT_BC3_UNORM_SRGB:
    case CU_AD_FORMAT_BC5_UNORM ... CU_AD_FORMAT_BC7_UNORM_SRGB:
      return {16, 4};
    default:
      throw CudaError(
          CUDA_ERROR_NOT_SUPPORTED,
          fmt::format("arrays of the video format {:#x} cannot be checkpointed. Use a GPU without "
                      "replicas",
                      static_cast<unsigned>(shape.Format)));
  }
}

struct Level {
  CUarray array;
  Extent extent;
};

Level describe(const Driver& cu, CUarray array) {
  CUDA_ARRAY3D_DESCRIPTOR shape{};
  check(cu.cuArray3DGetDescriptor(&shape, array));
  if ((shape.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0) {
    throw CudaError(CUDA_ERROR_NOT_SUPPORTED,
                    "arrays without memory of their own cannot be checkpointed. Use a GPU without replicas");
  }
  const Element element = element_of(shape);
  const auto across = [&](std::size_t texels) {
    return round_up(std::max<std::size_t>(texels, 1), element.side) / element.side;
  };
  return {array,
          {across(shape.Width) * element.bytes, across(shape.Height), std::max<std::size_t>(shape.Depth, 1)}};
}

class ArrayRegion final : public Region {
 public:
  ArrayRegion(const Driver& cu, CUstream stream, std::vector<Level> levels, const DeviceBuffer& shadow,
              std::size_t bytes)
      : Region(shadow.address(), bytes),
        cu_(cu),
        stream_(stream),
        levels_(std::move(levels)),
        shadow_(shadow) {}

  void gather() const override { copy(true); }
  void scatter() const override { copy(false); }

 private:
  void copy(bool to_shadow) const {
    CUdeviceptr at = address();
    for (const auto& [array, extent] : levels_) {
      CUDA_MEMCPY3D box{.WidthInBytes = extent.width_bytes, .Height = extent.height, .Depth = extent.depth};
      (to_shadow ? box.srcMemoryType : box.dstMemoryType) = CU_MEMORYTYPE_ARRAY;
      (to_shadow ? box.srcArray : box.dstArray) = array;
      (to_shadow ? box.dstMemoryType : box.srcMemoryType) = CU_MEMORYTYPE_DEVICE;
      (to_shadow ? box.dstDevice : box.srcDevice) = at;
      (to_shadow ? box.dstPitch : box.srcPitch) = extent.width_bytes;
      (to_shadow ? box.dstHeight : box.srcHeight) = extent.height;
      check(cu_.cuMemcpy3DAsync(&box, stream_));
      at += extent.bytes();
    }
  }

  const Driver& cu_;
  CUstream stream_;
  std::vector<Level> levels_;
  DeviceBuffer shadow_;
};

// Its buffer holds the shadow, and then the variables as they were at first.
class ModuleRegion final : public Region {
 public:
  static std::size_t half_of_buffer(std::size_t bytes) { return round_up(bytes, 256); }

  ModuleRegion(const Driver& cu, const SystemKernels& kernels, std::vector<Variable> variables,
               const DeviceBuffer& buffer, std::size_t bytes)
      : Region(buffer.address(), bytes),
        cu_(cu),
        kernels_(kernels),
        variables_(std::move(variables)),
        buffer_(buffer),
        original_(buffer.address() + half_of_buffer(bytes)) {
    check(cu.cuMemsetD8Async(buffer.address(), 0, 2 * half_of_buffer(bytes), kernels.stream()));
    copy(original_, true);
  }

  void gather() const override {
    copy(address(), true);
    toggle_original();
  }

  void scatter() const override {
    toggle_original();
    copy(address(), false);
  }

 private:
  void toggle_original() const { kernels_.exclusive_or(address(), original_, round_up(bytes(), 8) / 8); }

  // Copies, since a kernel may not write constant memory.
  void copy(CUdeviceptr at, bool from_variables) const {
    for (const Variable& variable : variables_) {
      check(cu_.cuMemcpyDtoDAsync(from_variables ? at : variable.address,
                                  from_variables ? variable.address : at, variable.bytes, kernels_.stream()));
      at += variable.bytes;
    }
  }

  const Driver& cu_;
  const SystemKernels& kernels_;
  std::vector<Variable> variables_;
  DeviceBuffer buffer_;
  CUdeviceptr original_;
};

}  // namespace

std::unique_ptr<Region> make_memory_region(const Backend& backend, CUmemGenericAllocationHandle memory,
                                           std::size_t bytes) {
  const Driver& cu = backend.driver();
  CUdeviceptr start = 0;
  check(cu.cuMemAddressReserve(&start, bytes, protocol::kPageBytes, 0, 0));
  const CUresult mapped = cu.cuMemMap(start, bytes, 0, memory, 0);
  std::shared_ptr<void> keeper(nullptr, [&cu, start, bytes, mapped](void*) {
    if (mapped == CUDA_SUCCESS) cu.cuMemUnmap(start, bytes);
    cu.cuMemAddressFree(start, bytes);
  });
  check(mapped);
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, backend.device()},
                               CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  check(cu.cuMemSetAccess(start, bytes, &access, 1));
  return std::make_unique<Region>(start, bytes, std::move(keeper));
}

std::unique_ptr<Region> make_array_region(const Driver& cu, const SystemKernels& kernels,
                                          const std::vector<CUarray>& levels) {
  std::vector<Level> described;
  std::size_t bytes = 0;
  for (CUarray level : levels) bytes += described.emplace_back(describe(cu, level)).extent.bytes();
  return std::make_unique<ArrayRegion>(cu, kernels.stream(), std::move(described), DeviceBuffer(cu, bytes),
                                       bytes);
}

std::unique_ptr<Region> make_module_region(const Driver& cu, const SystemKernels& kernels,
                                           std::vector<Variable> variables) {
  std::size_t bytes = 0;
  for (const Variable& variable : variables) bytes += variable.bytes;
  const DeviceBuffer buffer(cu, 2 * ModuleRegion::half_of_buffer(bytes));
  return std::make_unique<ModuleRegion>(cu, kernels, std::move(variables), buffer, bytes);
}

}  // namespace dscuda::server
