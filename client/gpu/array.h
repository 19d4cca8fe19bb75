// CUDA arrays, and the texture and surface objects that view memory.
#pragma once

#include <optional>

#include "client/gpu/stream.h"
#include "common/protocol/box.h"

namespace dscuda::client {

struct Mipmap;

struct Array : SessionObject {
  Array(std::shared_ptr<Session> owner, const CUDA_ARRAY3D_DESCRIPTOR& description);
  Array(const Mipmap& mipmap, unsigned level);

  // Throws unless the box is inside, in whole elements.
  void require_box(std::uint64_t x_bytes, std::uint64_t y, std::uint64_t z, const Extent& extent) const;
  std::size_t element_bytes() const;

  CUDA_ARRAY3D_DESCRIPTOR shape;
};

struct Mipmap : SessionObject {
  Mipmap(std::shared_ptr<Session> owner, const CUDA_ARRAY3D_DESCRIPTOR& description, unsigned level_count);

  std::shared_ptr<Array> level(unsigned index);

  CUDA_ARRAY3D_DESCRIPTOR shape;
  std::map<unsigned, std::shared_ptr<Array>> levels;
};

struct View : SessionObject {
  // A surface if there is no `texture`.
  View(std::shared_ptr<Session> owner, const CUDA_RESOURCE_DESC& viewed, const CUDA_TEXTURE_DESC* texture,
       const CUDA_RESOURCE_VIEW_DESC* view);

  CUDA_RESOURCE_DESC resource;
  std::optional<CUDA_TEXTURE_DESC> sampling;
  std::optional<CUDA_RESOURCE_VIEW_DESC> reinterpretation;
  std::uint64_t device_handle = 0;  // The server's choice: kernels hold it as a plain number.
};

}  // namespace dscuda::client
