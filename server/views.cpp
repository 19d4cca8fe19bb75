#include "server/views.h"

#include <fmt/core.h>

#include <cstring>
#include <optional>

#include "common/base/sticky.h"
#include "common/protocol/box.h"
#include "common/protocol/view_handle.h"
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

// Memory in the place of what the program has freed, for as long as it takes to make a view of it. At the
// same addresses, because the program may yet map other memory there and use the view.
class StandIn {
 public:
  StandIn(const Backend& backend, const Memory& memory) : backend_(backend), memory_(memory) {}

  CUdeviceptr resolve(DevicePtr address, std::uint64_t bytes) {
    try {
      return memory_.resolve(address, bytes);
    } catch (const CudaError&) {
      if (bytes == 0 || bytes > kLargestView) throw;
    }
    if (protocol::in_variable(address)) {  // Its module is gone for good.
      return round_up(buffer_.emplace(backend_.driver(), bytes + kAlignment).address(), kAlignment);
    }
    for (CUdeviceptr at = raw(address) / kPageBytes * kPageBytes; at < raw(address) + bytes;
         at += kPageBytes) {
      const auto after = memory_.mapped().upper_bound(at);
      if (after == memory_.mapped().begin() || std::prev(after)->second <= at) map(at);
    }
    return raw(address);
  }

 private:
  static constexpr std::uint64_t kPageBytes = protocol::kPageBytes;
  static constexpr std::uint64_t kLargestView = 128 * 1024 * kMiB;
  static constexpr std::uint64_t kAlignment = 512;

  // One page serves for all.
  void map(CUdeviceptr at) {
    const Driver& cu = backend_.driver();
    const CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, backend_.device()};
    if (!page_) {
      const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
      CUmemGenericAllocationHandle page = 0;
      check(cu.cuMemCreate(&page, kPageBytes, &properties, 0));
      page_ = own_number(page, cu.cuMemRelease);
    }
    check(cu.cuMemMap(at, kPageBytes, 0, *page_, 0));
    mappings_.emplace_back(nullptr, [&cu, at](void*) { cu.cuMemUnmap(at, kPageBytes); });
    const CUmemAccessDesc access{location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    check(cu.cuMemSetAccess(at, kPageBytes, &access, 1));
  }

  const Backend& backend_;
  const Memory& memory_;
  std::optional<DeviceBuffer> buffer_;
  std::shared_ptr<CUmemGenericAllocationHandle> page_;
  std::vector<std::shared_ptr<void>> mappings_;
};

template <class Resolve>
CUDA_RESOURCE_DESC resource_of(wire::CreateView::Reader command, const Objects& objects,
                               const Resolve& resolve) {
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
      resource.res.linear = {resolve(address, command.getRange().getBytes()), format, command.getChannels(),
                             command.getRange().getBytes()};
      break;
    case CU_RESOURCE_TYPE_PITCH2D:
      resource.res.pitch2D = {resolve(address, Extent{1, command.getHeight()}.span(command.getPitch(), 0)),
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
  return resource;
}

}  // namespace

std::uint64_t Views::create(wire::CreateView::Reader command) {
  const Driver& cu = backend_.driver();
  const std::uint64_t wanted = command.getHandle();
  StandIn stand_in(backend_, memory_);
  const CUDA_RESOURCE_DESC resource =
      resource_of(command, objects_, [&](DevicePtr address, std::uint64_t bytes) {
        return wanted != 0 ? stand_in.resolve(address, bytes) : memory_.resolve(address, bytes);
      });
  const auto sampling = optional_struct<CUDA_TEXTURE_DESC>(command.getSampling());
  const auto reinterpretation = optional_struct<CUDA_RESOURCE_VIEW_DESC>(command.getReinterpretation());
  const auto make = [&] {
    CUtexObject handle = 0;
    check(sampling ? cu.cuTexObjectCreate(&handle, &resource, &*sampling,
                                          reinterpretation ? &*reinterpretation : nullptr)
                   : cu.cuSurfObjectCreate(&handle, &resource));
    return own_number(handle, sampling ? cu.cuTexObjectDestroy : cu.cuSurfObjectDestroy);
  };

  if (wanted == 0) {  // It gets the number that it would have got on a server without fillers.
    for (auto& fillers : fillers_) {
      if (!fillers.empty()) fillers.erase(fillers.begin());
    }
  }
  const View view = wanted != 0    ? insist(wanted, sampling.has_value(), make)
                    : leaves_gaps_ ? after_a_gap(make)
                                   : make();
  if (protocol::is_view_number(*view)) latest_ = *view;
  objects_.add(ObjectId{command.getId()}, Kind::view, view);
  return *view;
}

Views::View Views::after_a_gap(const std::function<View()>& make) const {
  constexpr std::uint64_t kFarBehind = 256;  // Such a number means that the pool has gone round.
  std::vector<View> passed{make()};
  try {
    for (std::uint64_t start = latest_; *passed.back() < start + kGap; passed.push_back(make())) {
      if (*passed.back() + kFarBehind < start) start = *passed.back();
    }
  } catch (const CudaError& error) {
    if (is_sticky(error.status())) throw;  // Else the pool has run dry, and any number will do.
  }
  return passed.back();
}

Views::View Views::insist(std::uint64_t wanted, bool texture, const std::function<View()>& make) {
  for (auto& fillers : fillers_) fillers.erase(wanted);
  std::vector<View> passed;  // A failure gives them back.
  try {
    for (std::size_t overshoot = 0; !holds_fillers_ || overshoot <= kMaxOvershoot;) {
      View view = make();
      if (*view == wanted) {
        if (!holds_fillers_) return view;
        for (View& filler : passed) fillers_[texture].emplace(*filler, filler);
        return view;
      }
      const std::uint64_t distance = *view < wanted ? wanted - *view : *view - wanted;
      if (distance > kMaxPassed || fillers_[texture].size() + passed.size() >= kMaxPassed) break;
      // A driver may take a number back only once no kernel can be using it.
      if (*view > wanted && ++overshoot == 1) check(backend_.driver().cuCtxSynchronize());
      passed.push_back(std::move(view));
    }
  } catch (const CudaError& error) {
    if (passed.empty() || is_sticky(error.status())) throw;  // Else the pool has run dry.
  }
  throw CudaError(
      CUDA_ERROR_NOT_SUPPORTED,
      fmt::format("the driver would not give a {} object the handle {} that kernels know it by. Use "
                  "a GPU of the same model, with the same driver",
                  texture ? "texture" : "surface", wanted));
}

}  // namespace dscuda::server
