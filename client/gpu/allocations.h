// What the program has allocated, by address: the answer to "what kind of pointer is this?".
#pragma once

#include <map>

#include "client/gpu/host_memory.h"

namespace dscuda::client {

class Session;
class Pool;
struct GraphMemory;

struct Allocation {
  enum class Kind {
    device,
    pooled,
    graph,
    mapping,   // By cuMemMap. A copy may run on from one into the next.
    variable,  // Kept by its session, since two servers may choose one address.
    pinned,
    registered,
    registered_alias,  // The address that kernels know registered memory by.
    managed,
    managed_variable,
  };

  Kind kind;
  std::uint64_t address;
  std::uint64_t bytes;
  std::shared_ptr<Session> session;
  ObjectId context = ObjectId::none;  // Whose end frees it.
  ObjectId id = ObjectId::none;
  unsigned flags = 0;
  DevicePtr name{};                    // What commands call a variable.
  std::shared_ptr<const void> memory;  // Keeps it allocated.
  std::shared_ptr<HostRegion> region;  // For the kinds that the host can read.
  std::shared_ptr<Pool> pool;
  std::weak_ptr<GraphMemory> graph_memory;
  std::map<CUmem_advise, CUmemLocation> advice;
  CUmemLocation last_prefetch{};

  bool is_managed() const { return kind == Kind::managed || kind == Kind::managed_variable; }

  std::byte* host_pointer(std::uint64_t at) const {
    return kind == Kind::registered_alias ? region->memory.data() + (at - address)
                                          : reinterpret_cast<std::byte*>(at);
  }
};

class Allocations {
 public:
  Allocation& add(Allocation allocation);
  void remove(std::uint64_t address);
  void remove_if(const std::function<bool(const Allocation&)>& unwanted);

  Allocation* containing(std::uint64_t address);
  Allocation* starting_at(std::uint64_t address);
  bool overlaps(std::uint64_t address, std::uint64_t bytes);

 private:
  std::map<std::uint64_t, Allocation> by_address_;
};

}  // namespace dscuda::client
