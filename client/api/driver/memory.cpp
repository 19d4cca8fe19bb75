// Allocating and freeing device, pinned and managed memory.
#include "client/api/driver/entry.h"

using namespace dscuda;
using namespace dscuda::client;

namespace {

using Kind = Allocation::Kind;

Allocation describe(Api& api, Kind kind, std::size_t bytes, unsigned flags) {
  api.forbid_during_capture();
  return {.kind = kind,
          .bytes = bytes,
          .session = api.session().shared_from_this(),
          .context = api.context()->id(),
          .id = api.registry().new_id(),
          .flags = flags};
}

std::uint64_t allocate_on_host(Api& api, Kind kind, std::size_t bytes, unsigned flags) {
  Allocation allocation = describe(api, kind, bytes, flags);
  HostMemory& host = api.shared().host;
  auto [block, region] = kind == Kind::managed ? host.allocate_managed(bytes) : host.allocate_pinned(bytes);
  allocation.address = block->address;
  allocation.memory = std::move(block);
  allocation.region = std::move(region);
  return api.allocations().add(std::move(allocation)).address;
}

Allocation& whole(Api& api, std::uint64_t address, std::initializer_list<Kind> kinds,
                  CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  Allocation* found = api.allocations().starting_at(address);
  require(found && std::find(kinds.begin(), kinds.end(), found->kind) != kinds.end(), otherwise);
  return *found;
}

// Freeing waits for the work that could use the memory, and the table may change meanwhile.
Allocation& await_users(Api& api, std::uint64_t address, std::initializer_list<Kind> kinds,
                        CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  api.forbid_during_capture();
  const Allocation& found = whole(api, address, kinds, otherwise);
  const std::shared_ptr<Session> session = found.session;
  if (found.region) api.client.synchronize_all();
  for (const auto& each : api.shared().open_sessions()) {
    if (each != session) each->backlog().drain_foreign_work();
  }
  session->synchronize();
  return whole(api, address, kinds, otherwise);
}

const Allocation& host_allocation(Api& api, const void* pointer) {
  api.context();
  const Allocation* found = api.allocations().containing(address_of(pointer));
  require(found && found->region && found->kind != Kind::registered_alias);
  return *found;
}

}  // namespace

DSCUDA_EXPORT CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return entry([&](Api& api) {
    require(address && bytes > 0);
    Allocation allocation = describe(api, Kind::device, bytes, 0);
    const auto block = api.session().allocate(bytes);
    allocation.memory = block;
    *address = allocation.address = block->address;
    api.allocations().add(std::move(allocation));
  });
}

DSCUDA_EXPORT CUresult cuMemAllocPitch(CUdeviceptr* address, size_t* pitch, size_t width_bytes, size_t height,
                                       unsigned element_bytes) {
  return guarded([&] {
    require(element_bytes == 4 || element_bytes == 8 || element_bytes == 16);
    require(width_bytes <= protocol::kWindowBytes &&
                height <= protocol::kWindowBytes / std::max<size_t>(width_bytes, 1),
            CUDA_ERROR_OUT_OF_MEMORY);
    needed(pitch) = round_up(width_bytes, Heap::kAlignment);
    check(cuMemAlloc(address, *pitch * height));
  });
}

DSCUDA_EXPORT CUresult cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned flags) {
  return entry([&](Api& api) {
    require(address && bytes > 0 && (flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST));
    *address = allocate_on_host(api, Kind::managed, bytes, flags);
  });
}

DSCUDA_EXPORT CUresult cuMemFree(CUdeviceptr address) {
  return entry([&](Api& api) {
    if (!api.thread.contexts.empty()) api.session();
    if (address == 0) return;
    const Allocation& found =
        await_users(api, address, {Kind::device, Kind::managed, Kind::pooled, Kind::graph});
    if (found.kind == Kind::graph) {
      require(found.memory != nullptr);
      return GraphMemory::set_allocated(found.graph_memory.lock(), false);
    }
    if (found.pool)
      found.session->pools().free(found.pool, std::static_pointer_cast<const Block>(found.memory), nullptr);
    api.allocations().remove(address);
  });
}

DSCUDA_EXPORT CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return entry([&](Api& api) {
    require(pointer && flags < 2 * CU_MEMHOSTALLOC_WRITECOMBINED);
    *pointer =
        bytes == 0 ? nullptr : reinterpret_cast<void*>(allocate_on_host(api, Kind::pinned, bytes, flags));
  });
}

DSCUDA_EXPORT CUresult cuMemAllocHost(void** pointer, size_t bytes) {
  return cuMemHostAlloc(pointer, bytes, 0);
}

DSCUDA_EXPORT CUresult cuMemFreeHost(void* pointer) {
  return entry([&](Api& api) {
    if (pointer) api.allocations().remove(await_users(api, address_of(pointer), {Kind::pinned}).address);
  });
}

DSCUDA_EXPORT CUresult cuMemHostRegister(void* pointer, size_t bytes, unsigned flags) {
  if (flags & CU_MEMHOSTREGISTER_IOMEMORY) return refuse("cuMemHostRegister of I/O memory");
  return entry([&](Api& api) {
    require(pointer && bytes > 0 && flags < 2 * CU_MEMHOSTREGISTER_READ_ONLY);
    require(!api.allocations().overlaps(address_of(pointer), bytes),
            CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    Allocation allocation = describe(api, Kind::registered, bytes, flags);
    allocation.address = address_of(pointer);
    auto [block, region] = api.shared().host.register_memory({static_cast<std::byte*>(pointer), bytes});
    allocation.memory = std::move(block);
    allocation.region = std::move(region);
    api.allocations().add(allocation);
    allocation.kind = Kind::registered_alias;
    allocation.address = raw(allocation.region->device_address);
    api.allocations().add(std::move(allocation));
  });
}

DSCUDA_EXPORT CUresult cuMemHostUnregister(void* pointer) {
  return entry([&](Api& api) {
    const Allocation& found =
        await_users(api, address_of(pointer), {Kind::registered}, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    api.allocations().remove(raw(found.region->device_address));
    api.allocations().remove(address_of(pointer));
  });
}

DSCUDA_EXPORT CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned flags) {
  return entry([&](Api& api) {
    require(flags == 0);
    const std::shared_ptr<HostRegion>& region = host_allocation(api, pointer).region;
    needed(address) =
        raw(region->device_address + (static_cast<std::byte*>(pointer) - region->memory.data()));
    api.shared().host.expose(region);
  });
}

DSCUDA_EXPORT CUresult cuMemHostGetFlags(unsigned* flags, void* pointer) {
  return entry(
      [&](Api& api) { needed(flags) = host_allocation(api, pointer).flags | CU_MEMHOSTALLOC_DEVICEMAP; });
}
