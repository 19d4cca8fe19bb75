// Pinned, registered and managed memory. It is ordinary memory of this process. Once kernels are
// known to use a region, each GPU that runs one keeps a mirror of it (mirrors.h).
#pragma once

#include <deque>
#include <map>

#include "client/gpu/heap.h"
#include "client/gpu/link.h"

namespace dscuda::client {

class WriteWatcher;
class WrittenPages;

// A graph's nodes may keep one after the program has freed its memory.
struct HostRegion {
  ObjectId id;
  MutableBytes memory;
  DevicePtr device_address;  // The same number as the host's, unless the memory is registered.
  FreeRanges::Range pages;   // What a server maps for it. Nothing for a module's variable.
  std::size_t used_bytes;    // Nothing past this has ever been handed out.
  bool exposed = false;
  std::shared_ptr<WrittenPages> written;  // Null unless the client mapped the memory itself.

  std::shared_ptr<const void> resources;
  std::map<const void*, std::shared_ptr<void>> mirrors;  // By GPU. They go before `resources` do.
};

class HostMemory {
 public:
  struct Allocated {
    std::shared_ptr<const Block> block;
    std::shared_ptr<HostRegion> region;
  };

  explicit HostMemory(std::function<ObjectId()> new_id);

  Allocated allocate_pinned(std::size_t bytes);
  Allocated allocate_managed(std::size_t bytes);

  // The memory is the program's own, and is never touched once the block is gone.
  Allocated register_memory(MutableBytes memory);

  // Gives a `__managed__` variable the address in this process that it has on the server.
  std::shared_ptr<HostRegion> adopt_variable(std::uint64_t address, std::size_t bytes);

  void expose(const std::shared_ptr<HostRegion>& region);

  // Any pinned memory is open to kernels, but most is only ever copied. It is exposed when its
  // address is seen on the way to a device.
  void expose_addresses_in(Bytes data);

  // `exposures` grows whenever `exposed` does.
  std::uint64_t exposures() const { return exposures_; }
  std::vector<std::shared_ptr<HostRegion>> exposed();

  // A download that the program is not waiting for. Whatever reads that memory next must.
  void note_download(Bytes destination, std::shared_ptr<Link> link, std::shared_ptr<Completion> completion);
  void await_downloads(Bytes range);

 private:
  struct Download {
    Bytes destination;
    std::shared_ptr<Link> link;
    std::shared_ptr<Completion> completion;
  };

  std::shared_ptr<HostRegion> map_region(const std::shared_ptr<const FreeRanges::Range>& pages);
  void unregister(HostRegion& region);

  std::function<ObjectId()> new_id_;
  std::shared_ptr<Window> window_;
  std::shared_ptr<WriteWatcher> watcher_;
  std::shared_ptr<Heap> pinned_;
  std::shared_ptr<Heap> managed_;
  std::map<std::uint64_t, std::weak_ptr<HostRegion>> by_address_;
  std::map<std::uint64_t, std::weak_ptr<void>> variable_pages_;
  std::vector<std::weak_ptr<HostRegion>> exposed_;
  std::uint64_t exposures_ = 0;
  std::deque<Download> downloads_;
};

}  // namespace dscuda::client
