#include "server/views.h"

#include <cstring>
#include <optional>

#include "common/protocol/box.h"
#include "server/resources.h"

namespace dscuda::server {
namespace {

template <class T>
std::optional<T> optional_struct(capnp::Data::Reader data) {
  if (data.size() == 0) return std::nullopt;
  require(data.size() == sizeof(T));
  T value;
  std::memcpy(&value, data.begin(), sizeof value);
  return value;
}

}  // namespace

std::uint64_t create_view(const Driver& cu, Objects& objects, const Memory& memory,
                          wire::CreateView::Reader command) {
  const auto format = static_cast<CUarray_format>(command.getFormat());
  const DevicePtr address{command.getRange().getAddress()};
  const ObjectId array{command.getArray()};
  CUDA_RESOURCE_DESC resource{};
  switch (command.getType()) {
    case CU_RESOURCE_TYPE_ARRAY:
      resource.res.array.hArray = objects.get<CUarray>(array, Kind::array);
      break;
    case CU_RESOURCE_TYPE_MIPMAPPED_ARRAY:
      resource.res.mipmap.hMipmappedArray = objects.get<CUmipmappedArray>(array, Kind::mipmap);
      break;
    case CU_RESOURCE_TYPE_LINEAR:
      resource.res.linear = {memory.resolve(address, command.getRange().getBytes()), format,
                             command.getChannels(), command.getRange().getBytes()};
      break;
    case CU_RESOURCE_TYPE_PITCH2D:
      resource.res.pitch2D = {
          memory.resolve(address, Extent{1, command.getHeight()}.span(command.getPitch(), 0)),
          format,
          command.getChannels(),
          command.getWidth(),
          command.getHeight(),
          command.getPitch()};
      break;
    default:
      throw CudaError(CUDA_ERROR_INVALID_VALUE);
  }
  resource.resType = static_cast<CUresourcetype>(command.getType());

  const auto sampling = optional_struct<CUDA_TEXTURE_DESC>(command.getSampling());
  const auto reinterpretation = optional_struct<CUDA_RESOURCE_VIEW_DESC>(command.getReinterpretation());
  CUtexObject handle = 0;
  check(sampling ? cu.cuTexObjectCreate(&handle, &resource, &*sampling,
                                        reinterpretation ? &*reinterpretation : nullptr)
                 : cu.cuSurfObjectCreate(&handle, &resource));
  objects.add(ObjectId{command.getId()}, Kind::view,
              own_number(handle, sampling ? cu.cuTexObjectDestroy : cu.cuSurfObjectDestroy));
  return handle;
}

std::uint64_t Views::create(wire::CreateView::Reader command) {
  return create_view(backend_.driver(), objects_, memory_, command);
}

}  // namespace dscuda::server
