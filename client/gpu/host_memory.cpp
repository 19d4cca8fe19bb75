#include "client/gpu/host_memory.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>

#include "client/gpu/written_pages.h"
#include "common/mirror/page_change.h"

namespace dscuda::client {
namespace {

constexpr std::size_t kHostPage = mirror::kPageBytes;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;

HostMemory::Allocated allocate_from(Heap& heap, std::size_t bytes) {
  auto block = heap.allocate(bytes);
  auto region = std::static_pointer_cast<HostRegion>(block->backing);
  region->used_bytes = std::max(region->used_bytes, block->address + bytes - raw(region->device_address));
  return {std::move(block), std::move(region)};
}

bool overlap(Bytes a, Bytes b) { return a.data() < b.data() + b.size() && b.data() < a.data() + a.size(); }

}  // namespace

HostMemory::HostMemory(std::function<ObjectId()> new_id)
    : new_id_(std::move(new_id)),
      window_(std::make_shared<Window>(protocol::kHostWindow)),
      watcher_(std::make_shared<WriteWatcher>()) {
  const auto back = [this](const auto& pages) { return map_region(pages); };
  pinned_ = std::make_shared<Heap>(window_, back);
  managed_ = std::make_shared<Heap>(window_, back);
}

std::shared_ptr<HostRegion> HostMemory::map_region(const std::shared_ptr<const FreeRanges::Range>& pages) {
  const std::uint64_t address = pages->start;
  const std::uint64_t bytes = pages->bytes;
  void* start = reinterpret_cast<void*>(address);
  // Mapping anew, rather than unmapping, keeps the window reserved.
  std::shared_ptr<void> mapping(start, [this, kept = pages](void* memory) mutable {
    const auto freed = std::move(kept);
    by_address_.erase(freed->start);
    (void)mmap(memory, freed->bytes, PROT_NONE, kAnonymous | MAP_FIXED | MAP_NORESERVE, -1, 0);
  });
  require(mmap(start, bytes, PROT_READ | PROT_WRITE, kAnonymous | MAP_FIXED, -1, 0) == start,
          CUDA_ERROR_OUT_OF_MEMORY);
  auto region = std::make_shared<HostRegion>(HostRegion{.id = new_id_(),
                                                        .memory = {static_cast<std::byte*>(start), bytes},
                                                        .device_address = DevicePtr{address},
                                                        .pages = {address, bytes},
                                                        .used_bytes = 0,
                                                        .resources = std::move(mapping)});
  region->written = std::make_shared<WrittenPages>(watcher_, region->memory);
  by_address_[address] = region;
  return region;
}

HostMemory::Allocated HostMemory::allocate_pinned(std::size_t bytes) {
  return allocate_from(*pinned_, bytes);
}

HostMemory::Allocated HostMemory::allocate_managed(std::size_t bytes) {
  Allocated allocated = allocate_from(*managed_, bytes);
  expose(allocated.region);
  return allocated;
}

HostMemory::Allocated HostMemory::register_memory(MutableBytes memory) {
  const std::size_t offset =
      reinterpret_cast<std::uintptr_t>(memory.data()) % kHostPage;  // Keeps its alignment.
  require(memory.size() <= protocol::kWindowBytes);
  require(msync(memory.data() - offset, memory.size() + offset, MS_ASYNC) == 0);  // Fails on unmapped memory.
  const auto pages = window_->take(memory.size() + offset);
  const auto region =
      std::make_shared<HostRegion>(HostRegion{.id = new_id_(),
                                              .memory = memory,
                                              .device_address = DevicePtr{pages->start + offset},
                                              .pages = *pages,
                                              .used_bytes = memory.size(),
                                              .resources = pages});
  by_address_[pages->start] = region;
  const auto end = [this, region](const Block* block) {
    delete block;
    unregister(*region);
  };
  return {{new Block{raw(region->device_address), memory.size()}, end}, region};
}

void HostMemory::unregister(HostRegion& region) {
  by_address_.erase(region.pages.start);
  std::erase_if(exposed_, [&](const auto& each) { return each.lock().get() == &region; });
  region.mirrors.clear();
  region.pages = {};
  region.used_bytes = 0;
}

std::shared_ptr<HostRegion> HostMemory::adopt_variable(std::uint64_t address, std::size_t bytes) {
  std::erase_if(variable_pages_, [](const auto& entry) { return entry.second.expired(); });
  const auto pages = std::make_shared<std::vector<std::shared_ptr<void>>>();
  for (std::uint64_t at = address / kHostPage * kHostPage; at < address + bytes; at += kHostPage) {
    std::shared_ptr<void> page = variable_pages_[at].lock();  // Variables share pages.
    if (!page) {
      void* wanted = reinterpret_cast<void*>(at);
      if (mmap(wanted, kHostPage, PROT_READ | PROT_WRITE, kAnonymous | MAP_FIXED_NOREPLACE, -1, 0) !=
          wanted) {
        throw CudaError(
            CUDA_ERROR_OUT_OF_MEMORY,
            fmt::format("the server put a __managed__ variable at {:#x}, which this process already "
                        "uses. Run the program again, or use cudaMallocManaged",
                        address));
      }
      page.reset(wanted, [](void* memory) { munmap(memory, kHostPage); });
      variable_pages_[at] = page;
    }
    pages->push_back(std::move(page));
  }
  return std::make_shared<HostRegion>(HostRegion{.id = new_id_(),
                                                 .memory = {reinterpret_cast<std::byte*>(address), bytes},
                                                 .device_address = DevicePtr{address},
                                                 .pages = {},
                                                 .used_bytes = bytes,
                                                 .resources = pages});
}

void HostMemory::expose(const std::shared_ptr<HostRegion>& region) {
  if (region->pages.bytes == 0 || std::exchange(region->exposed, true)) return;
  std::erase_if(exposed_, [](const auto& each) { return each.expired(); });
  exposed_.push_back(region);
  ++exposures_;
}

void HostMemory::expose_addresses_in(Bytes data) {
  if (by_address_.empty()) return;
  for (std::uint64_t word = 0; data.size() >= sizeof word; data = data.subspan(sizeof word)) {
    std::memcpy(&word, data.data(), sizeof word);
    if (word - protocol::kHostWindow >= protocol::kWindowBytes) continue;
    const auto after = by_address_.upper_bound(word);
    if (after == by_address_.begin()) continue;
    const auto region = std::prev(after)->second.lock();
    if (region && word - raw(region->device_address) <= region->used_bytes) expose(region);
  }
}

std::vector<std::shared_ptr<HostRegion>> HostMemory::exposed() {
  std::erase_if(exposed_, [](const auto& region) { return region.expired(); });
  return {exposed_.begin(), exposed_.end()};
}

void HostMemory::note_download(Bytes destination, std::shared_ptr<Link> link,
                               std::shared_ptr<Completion> completion) {
  while (!downloads_.empty() &&
         (downloads_.front().completion->done || !downloads_.front().link->healthy())) {
    downloads_.pop_front();
  }
  downloads_.push_back({destination, std::move(link), std::move(completion)});
}

// Another thread may start more while this one waits.
void HostMemory::await_downloads(Bytes range) {
  while (true) {
    std::erase_if(downloads_,
                  [](const Download& each) { return each.completion->done || !each.link->healthy(); });
    const auto last = std::find_if(downloads_.rbegin(), downloads_.rend(),
                                   [&](const Download& each) { return overlap(each.destination, range); });
    if (last == downloads_.rend()) return;
    const Download awaited = *last;
    awaited.link->wait(*awaited.completion);
  }
}

}  // namespace dscuda::client
