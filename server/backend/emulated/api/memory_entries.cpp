// Allocation, mapping, copies and memsets.
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "common/base/unique_fd.h"
#include "server/backend/emulated/api/context.h"
#include "server/backend/emulated/device/specification.h"

namespace dscuda::server::emulated {
namespace {

using Use = AddressSpace::Use;

constexpr u64 kGranularity = 2 * kMiB;

// A share of the device's memory, held as long as its handle or any mapping of it.
struct Charge {
  explicit Charge(u64 bytes) : size(bytes) { context().memory.charge(size); }
  Charge(const Charge&) = delete;
  ~Charge() { context().memory.refund(size); }

  u64 size;
};

// What cuMemCreate makes. It is a file so that it can be mapped at several addresses.
struct Backing {
  std::shared_ptr<Charge> charge;
  UniqueFd file;
};

struct Mapping {
  u64 size;
  std::shared_ptr<Charge> charge;
};

struct Mappings {
  Registry<CUmemGenericAllocationHandle, Backing> backings;
  std::mutex mutex;
  std::map<u64, Mapping> by_address;
};

Mappings& mappings() { return lasting<Mappings>(); }

void get_info(std::size_t* free, std::size_t* total) {
  if (free) *free = context().memory.available();
  if (total) *total = total_memory();
}

void reserve(CUdeviceptr* address, std::size_t size, std::size_t alignment, CUdeviceptr wanted,
             unsigned long long flags) {
  require(size > 0 && size % kGranularity == 0 && (alignment & (alignment - 1)) == 0 && flags == 0);
  output(address) = context().memory.reserve(size, std::max(alignment, kGranularity), wanted);
}

void unreserve(CUdeviceptr address, std::size_t size) { context().memory.unreserve({address, size}); }

void create(CUmemGenericAllocationHandle* handle, std::size_t size, const CUmemAllocationProp* properties,
            unsigned long long flags) {
  require(handle && properties && size > 0 && size % kGranularity == 0 && flags == 0);
  Backing backing{std::make_shared<Charge>(size),
                  UniqueFd(memfd_create("dscuda-device-memory", MFD_CLOEXEC))};
  require(backing.file && ftruncate(backing.file.get(), size) == 0, CUDA_ERROR_OUT_OF_MEMORY);
  *handle = mappings().backings.add(std::make_shared<Backing>(std::move(backing)));
}

void map(CUdeviceptr address, std::size_t size, std::size_t offset, CUmemGenericAllocationHandle handle,
         unsigned long long flags) {
  const auto backing = mappings().backings.get(handle);
  require(size > 0 && size <= backing->charge->size && (address | size) % kGranularity == 0);
  require(offset == 0 && flags == 0);
  const std::lock_guard lock(mappings().mutex);
  context().memory.map({address, size}, backing->file.get());
  mappings().by_address[address] = {size, backing->charge};
}

void set_access(CUdeviceptr address, std::size_t size, const CUmemAccessDesc* access, std::size_t count) {
  require(access && count > 0 && context().memory.covers(address, size));
  for (std::size_t i = 0; i < count; ++i) {
    require(access[i].flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE, CUDA_ERROR_NOT_SUPPORTED);
  }
}

void unmap(CUdeviceptr address, std::size_t size) {
  context().queue.run_alone([&] {
    const std::lock_guard lock(mappings().mutex);
    auto& mapped = mappings().by_address;
    std::vector<u64> starts;
    for (u64 done = 0; done < size; done += mapped[starts.back()].size) {
      const auto found = mapped.find(starts.emplace_back(address + done));
      require(found != mapped.end() && found->second.size <= size - done);
    }
    for (const u64 start : starts) {
      context().memory.unmap(start);
      mapped.erase(start);
    }
  });
}

void release(CUmemGenericAllocationHandle handle) { mappings().backings.remove(handle); }

void allocate(CUdeviceptr* address, std::size_t size) {
  require(address != nullptr);
  *address = context().memory.allocate(size, Use::device);
}

void allocate_host(void** pointer, std::size_t size, unsigned) {
  require(pointer != nullptr);
  *pointer = host_pointer(context().memory.allocate(size, Use::host));
}

void free_memory(u64 address, Use use) {
  if (address != 0) context().queue.run_alone([&] { context().memory.free(address, use); });
}

void free_device(CUdeviceptr address) { free_memory(address, Use::device); }
void free_host(void* pointer) { free_memory(reinterpret_cast<u64>(pointer), Use::host); }

struct Box {
  u64 width, height = 1, depth = 1;
};

// One side of a copy.
struct Side {
  u64 address;
  u64 row_pitch = 0;
  u64 slice_pitch = 0;
  bool pageable = false;
  std::shared_ptr<Array> array;

  std::byte* row(u64 y, u64 z) const { return host_pointer(address + y * row_pitch + z * slice_pitch); }

  bool is_valid(const Box& box) const {
    if (pageable || array) return address != 0;
    using Wide = unsigned __int128;
    const Wide span = Wide{box.height - 1} * row_pitch + Wide{box.depth - 1} * slice_pitch + box.width;
    return span >> 64 == 0 && context().memory.covers(address, static_cast<u64>(span));
  }

  // Memory can go away between the making of a graph and its launch.
  void check_again(const Box& box) const {
    if (is_valid(box)) return;
    throw CudaError(CUDA_ERROR_ILLEGAL_ADDRESS,
                    fmt::format("a copy or memset uses freed memory at {:#x}", address));
  }
};

Side host_side(const void* pointer) {
  const auto address = reinterpret_cast<u64>(pointer);
  return {.address = address, .pageable = context().memory.find(address).size == 0};
}

void copy(const Side& to, const Side& from, const Box& box, CUstream stream) {
  if (box.width == 0 || box.height == 0 || box.depth == 0) return;
  require(to.is_valid(box) && from.is_valid(box));
  context().submit({stream, [=] {
                      to.check_again(box);
                      from.check_again(box);
                      for (u64 z = 0; z < box.depth; ++z) {
                        for (u64 y = 0; y < box.height; ++y)
                          std::memmove(to.row(y, z), from.row(y, z), box.width);
                      }
                    }});
  // The caller may reuse pageable memory as soon as the call returns.
  if (to.pageable || from.pageable) context().queue.synchronize(checked_stream(stream));
}

void copy_in(CUdeviceptr to, const void* from, std::size_t size, CUstream stream) {
  copy({to}, host_side(from), {size}, stream);
}
void copy_out(void* to, CUdeviceptr from, std::size_t size, CUstream stream) {
  copy(host_side(to), {from}, {size}, stream);
}
void copy_within(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream) {
  copy({to}, {from}, {size}, stream);
}

// The fields that CUDA_MEMCPY3D has twice.
struct Place {
  u64 x, y, z;
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  CUarray array;
  u64 pitch, height;
};

Side side_of(const Place& place, const Box& box) {
  const auto fits = [](u64 start, u64 count, u64 limit) { return start <= limit && count <= limit - start; };
  Side side = place.type == CU_MEMORYTYPE_HOST ? host_side(place.host) : Side{place.device};
  if (place.type == CU_MEMORYTYPE_ARRAY) {
    const auto array = context().textures.arrays.get(place.array);
    const Texels& texels = array->texels();
    require(fits(place.x, box.width, texels.row_pitch) && fits(place.y, box.height, texels.height) &&
            fits(place.z, box.depth, texels.depth));
    side = {texels.address, texels.row_pitch, texels.row_pitch * texels.height, false, array};
  } else {
    require((box.height == 1 && box.depth == 1) || place.pitch >= box.width);
    require(box.depth == 1 || place.height >= box.height);
    side.row_pitch = place.pitch;
    side.slice_pitch = place.pitch * place.height;
  }
  side.address += place.x + place.y * side.row_pitch + place.z * side.slice_pitch;
  return side;
}

void copy_box(const CUDA_MEMCPY3D* c, CUstream stream) {
  require(c != nullptr);
  const Box box{c->WidthInBytes, c->Height, c->Depth};
  copy(side_of({c->dstXInBytes, c->dstY, c->dstZ, c->dstMemoryType, c->dstHost, c->dstDevice, c->dstArray,
                c->dstPitch, c->dstHeight},
               box),
       side_of({c->srcXInBytes, c->srcY, c->srcZ, c->srcMemoryType, c->srcHost, c->srcDevice, c->srcArray,
                c->srcPitch, c->srcHeight},
               box),
       box, stream);
}

template <class T>
void fill_rows(CUdeviceptr address, std::size_t pitch, T value, std::size_t count, std::size_t rows,
               CUstream stream) {
  if (count == 0 || rows == 0) return;
  const Side side{address, pitch};
  const Box box{count * sizeof(T), rows};
  require(box.width / sizeof(T) == count && address % sizeof(T) == 0 && side.is_valid(box));
  require(rows == 1 || (pitch >= box.width && pitch % sizeof(T) == 0));
  context().submit({stream, [=] {
                      side.check_again(box);
                      for (u64 y = 0; y < rows; ++y)
                        std::fill_n(reinterpret_cast<T*>(side.row(y, 0)), count, value);
                    }});
}

template <class T>
void fill(CUdeviceptr address, T value, std::size_t count, CUstream stream) {
  fill_rows(address, 0, value, count, 1, stream);
}

}  // namespace

void bind_memory_entries(Driver& driver) {
  driver.cuMemGetInfo = entry<get_info>;
  driver.cuMemAddressReserve = entry<reserve>;
  driver.cuMemAddressFree = entry<unreserve>;
  driver.cuMemCreate = entry<create>;
  driver.cuMemMap = entry<map>;
  driver.cuMemSetAccess = entry<set_access>;
  driver.cuMemUnmap = entry<unmap>;
  driver.cuMemRelease = entry<release>;
  driver.cuMemAlloc = entry<allocate>;
  driver.cuMemFree = entry<free_device>;
  driver.cuMemHostAlloc = entry<allocate_host>;
  driver.cuMemFreeHost = entry<free_host>;
  driver.cuMemcpyHtoDAsync = entry<copy_in>;
  driver.cuMemcpyDtoHAsync = entry<copy_out>;
  driver.cuMemcpyDtoDAsync = entry<copy_within>;
  driver.cuMemcpy3DAsync = entry<copy_box>;
  driver.cuMemsetD8Async = entry<fill<u8>>;
  driver.cuMemsetD16Async = entry<fill<u16>>;
  driver.cuMemsetD32Async = entry<fill<u32>>;
  driver.cuMemsetD2D8Async = entry<fill_rows<u8>>;
  driver.cuMemsetD2D16Async = entry<fill_rows<u16>>;
  driver.cuMemsetD2D32Async = entry<fill_rows<u32>>;
}

}  // namespace dscuda::server::emulated
