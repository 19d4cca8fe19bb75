#include "server/backend/emulated/device/textures.h"

#include <algorithm>

namespace dscuda::server::emulated {

unsigned Texels::channel_size() const {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return 4;
    default:
      throw CudaError(CUDA_ERROR_NOT_SUPPORTED,
                      "texels must be plain integers or floats; compressed, normalized and video formats "
                      "need a real GPU");
  }
}

Array::Array(AddressSpace& memory, const CUDA_ARRAY3D_DESCRIPTOR& shape)
    : memory_(memory),
      shape_(shape),
      texels_{0,
              shape.Format,
              shape.NumChannels,
              shape.Width,
              std::max<u64>(shape.Height, 1),
              std::max<u64>(shape.Depth, 1)} {
  constexpr unsigned kKnownFlags =
      CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_SURFACE_LDST | CUDA_ARRAY3D_CUBEMAP | CUDA_ARRAY3D_TEXTURE_GATHER;
  require((shape.Flags & ~kKnownFlags) == 0, CUDA_ERROR_NOT_SUPPORTED);
  require(shape.NumChannels == 1 || shape.NumChannels == 2 || shape.NumChannels == 4);
  require(shape.Width > 0 && shape.Width <= 131072 && shape.Height <= 65536 && shape.Depth <= 16384);
  require(shape.Flags & CUDA_ARRAY3D_LAYERED ? shape.Depth > 0 : shape.Height > 0 || shape.Depth == 0);
  require(!(shape.Flags & CUDA_ARRAY3D_CUBEMAP) ||
          (shape.Width == shape.Height && shape.Depth > 0 && shape.Depth % 6 == 0));
  texels_.row_pitch = texels_.width * texels_.texel_size();
  require(texels_.size() <= memory.available(), CUDA_ERROR_OUT_OF_MEMORY);
  bytes_.resize(texels_.size());
  memory.charge(texels_.size());
  texels_.address = reinterpret_cast<u64>(bytes_.data());
}

}  // namespace dscuda::server::emulated
