// Virtual memory management: the program reserves addresses and maps memory to them itself.
#include "client/api/driver/access.h"
#include "client/api/driver/entry.h"

using namespace dscuda;
using namespace dscuda::client;

namespace {

using protocol::kPageBytes;

struct PhysicalMemory : SessionObject {
  PhysicalMemory(std::shared_ptr<Session> owner, std::size_t size, const CUmemAllocationProp& given)
      : SessionObject(std::move(owner)), bytes(size), properties(given) {
    Command command;
    command->initCreateMemory().setId(raw(name()));
    command->getCreateMemory().setBytes(bytes);
    session->link().ask(command);
  }

  const std::size_t bytes;
  const CUmemAllocationProp properties;
  unsigned references = 0;  // The program's.
};

struct Mapping {
  std::shared_ptr<PhysicalMemory> memory;
  std::shared_ptr<Lease> lease;
};

CUmemGenericAllocationHandle retain(Api& api, const std::shared_ptr<PhysicalMemory>& memory) {
  ++memory->references;
  return api.registry().give<CUmemGenericAllocationHandle>(memory);
}

const Allocation& mapping_at(Api& api, CUdeviceptr address) {
  const Allocation* found = api.allocations().containing(address);
  require(found && found->kind == Allocation::Kind::mapping);
  return *found;
}

// The starts of the mappings that make up the range.
std::vector<CUdeviceptr> mappings_of(Api& api, CUdeviceptr address, size_t bytes) {
  std::vector<CUdeviceptr> starts;
  CUdeviceptr at = address;
  for (; at - address < bytes; at += mapping_at(api, at).bytes) {
    require(mapping_at(api, at).address == at);
    starts.push_back(at);
  }
  require(bytes > 0 && at - address == bytes);
  return starts;
}

}  // namespace

DSCUDA_EXPORT CUresult cuMemGetAllocationGranularity(size_t* granularity,
                                                     const CUmemAllocationProp* properties,
                                                     CUmemAllocationGranularity_flags) {
  return entry([&](Api&) {
    require(properties != nullptr);
    needed(granularity) = kPageBytes;
  });
}

DSCUDA_EXPORT CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t alignment,
                                           CUdeviceptr hint, unsigned long long flags) {
  return entry([&](Api& api) {
    require(address && bytes > 0 && bytes % kPageBytes == 0 && (alignment & (alignment - 1)) == 0 &&
            flags == 0);
    const auto range = api.shared().reservable->take(bytes, alignment, hint);
    api.shared().reservations.emplace(range->start, range);
    *address = range->start;
  });
}

DSCUDA_EXPORT CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  return entry([&](Api& api) {
    const auto found = api.shared().reservations.find(address);
    require(found != api.shared().reservations.end() && found->second->bytes == bytes);
    require(!api.allocations().overlaps(address, bytes));
    api.shared().reservations.erase(found);
  });
}

DSCUDA_EXPORT CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                                   const CUmemAllocationProp* properties, unsigned long long flags) {
  return entry([&](Api& api) {
    require(handle && bytes > 0 && bytes % kPageBytes == 0 && flags == 0);
    require(needed(properties).type == CU_MEM_ALLOCATION_TYPE_PINNED);
    if (properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE) return refuse("cuMemCreate of host memory");
    *handle = retain(api, std::make_shared<PhysicalMemory>(api.client.session(properties->location.id), bytes,
                                                           *properties));
    return CUDA_SUCCESS;
  });
}

DSCUDA_EXPORT CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return entry([&](Api& api) {
    const auto memory = api.get<PhysicalMemory>(handle, CUDA_ERROR_INVALID_VALUE);
    require(memory->references > 0);
    if (--memory->references == 0) api.registry().drop(*memory);
  });
}

DSCUDA_EXPORT CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  return entry([&](Api& api) {
    require(handle != nullptr);
    *handle =
        retain(api, static_cast<const Mapping*>(mapping_at(api, address_of(address)).memory.get())->memory);
  });
}

DSCUDA_EXPORT CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties,
                                                              CUmemGenericAllocationHandle handle) {
  return entry([&](Api& api) {
    needed(properties) = api.get<PhysicalMemory>(handle, CUDA_ERROR_INVALID_VALUE)->properties;
  });
}

DSCUDA_EXPORT CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                                CUmemGenericAllocationHandle handle, unsigned long long flags) {
  return entry([&](Api& api) {
    const auto memory = api.get<PhysicalMemory>(handle, CUDA_ERROR_INVALID_VALUE);
    require(bytes > 0 && bytes <= memory->bytes && (address | bytes) % kPageBytes == 0 && offset == 0 &&
            flags == 0);
    const auto& reservations = api.shared().reservations;
    for (CUdeviceptr at = address; at - address < bytes;) {
      const auto after = reservations.upper_bound(at);
      require(after != reservations.begin());
      const FreeRanges::Range& range = *std::prev(after)->second;
      require(at - range.start < range.bytes);
      at = range.start + range.bytes;
    }
    require(!api.allocations().overlaps(address, bytes));
    const auto mapping =
        std::make_shared<Mapping>(Mapping{memory, memory->session->map(address, bytes, memory->name())});
    api.allocations().add({.kind = Allocation::Kind::mapping,
                           .address = address,
                           .bytes = bytes,
                           .session = memory->session,
                           .id = api.registry().new_id(),
                           .memory = mapping});
  });
}

DSCUDA_EXPORT CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  return entry([&](Api& api) {
    api.client.synchronize_all();
    for (const CUdeviceptr start : mappings_of(api, address, bytes)) api.allocations().remove(start);
  });
}

// A mapping is readable and writable by its GPU from the start, and stays so.
DSCUDA_EXPORT CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc* accesses,
                                      size_t count) {
  return entry([&](Api& api) {
    for (const CUdeviceptr start : mappings_of(api, address, bytes)) {
      require_own_access(*mapping_at(api, start).session, {&needed(accesses), count});
    }
  });
}

DSCUDA_EXPORT CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location,
                                      CUdeviceptr address) {
  return entry(
      [&](Api& api) { needed(flags) = access_from(*mapping_at(api, address).session, needed(location)); });
}
