#include "client/gpu/mirrors.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include "client/gpu/written_pages.h"
#include "common/mirror/twin.h"

namespace dscuda::client {

using mirror::PageChange;

namespace {

// Zeros that take no memory until they are written.
std::shared_ptr<void> map_zeros(std::size_t bytes) {
  void* memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(memory != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  return {memory, [bytes](void* start) { munmap(start, bytes); }};
}

}  // namespace

// Owned by its region, so that it ends before the memory does.
struct Mirrors::Entry {
  Entry(std::shared_ptr<Mirrors> table, HostRegion& mirrored, DevicePtr start)
      : owner(std::move(table)),
        region(mirrored),
        id(mirrored.id),
        name(start),
        twin(map_zeros(mirrored.memory.size())),
        mapping(owner->link_, owner->registry_.new_id()),
        tracking(owner->link_, mirrored.id) {}
  ~Entry() {
    const std::lock_guard lock(owner->mutex_);
    owner->entries_.erase(id);
  }

  mirror::Twinned twinned() const {
    return {raw(id), region.memory.data(), static_cast<std::byte*>(twin.get()), region.memory.size()};
  }

  std::shared_ptr<Mirrors> owner;
  HostRegion& region;
  ObjectId id;
  DevicePtr name;
  std::shared_ptr<void> twin;
  Lease mapping;
  Lease tracking;
  std::uint32_t compared_in = 0;  // For WrittenPages.
};

DevicePtr Mirrors::name_of(const HostRegion& region, const std::byte* host) const {
  return entries_.at(region.id)->name + (host - region.memory.data());
}

void Mirrors::add(const std::shared_ptr<HostRegion>& region, DevicePtr name) {
  host_.await_downloads(region->memory);
  if (has(*region)) return;

  // The lock is kept until the entry is in place, so that no other thread maps the region too.
  const auto entry = std::make_shared<Entry>(shared_from_this(), *region, name);
  const bool own_pages = region->pages.bytes != 0;
  const auto mapped = std::make_shared<Completion>();
  if (own_pages) {
    Command map;
    auto mapping = map->initMapMemory();
    mapping.setId(raw(entry->mapping.id()));
    mapping.initRange().setAddress(region->pages.start);
    mapping.getRange().setBytes(region->pages.bytes);
    link_->start(map, mapped);
  }
  Command track;
  auto tracking = track->initAddMirror();
  tracking.setId(raw(region->id));
  tracking.initRange().setAddress(raw(name));
  tracking.getRange().setBytes(region->memory.size());
  tracking.setClear(own_pages);
  const auto tracked = std::make_shared<Completion>();
  link_->start(track, tracked);
  region->mirrors[this] = entry;
  {
    const std::lock_guard lock(mutex_);
    entries_[region->id] = entry.get();
  }

  try {
    if (own_pages) link_->wait(*mapped);
    link_->wait(*tracked);
  } catch (const CudaError& error) {
    region->mirrors.erase(this);
    if (error.status() != CUDA_ERROR_OUT_OF_MEMORY) throw;
    throw CudaError(error.status(),
                    fmt::format("the GPU has no room for {} MiB of managed or mapped host memory, "
                                "which takes twice its size there",
                                region->memory.size() / kMiB));
  }
}

void Mirrors::prepare_for_kernels() {
  do {
    const std::uint64_t exposures = host_.exposures();
    if (exposures != exposures_seen_) {
      for (const auto& region : host_.exposed()) {
        if (!has(*region)) add(region, region->device_address);
      }
      exposures_seen_ = exposures;
    }
    push();  // What it sends may point to more.
  } while (exposures_seen_ != host_.exposures());
}

void Mirrors::push() {
  if (entries_.empty()) return;
  std::vector<PageChange> changes;
  std::unique_lock lock(mutex_);
  const auto send = [&] {
    lock.unlock();  // The server may take this only after a reply has been applied.
    for (const PageChange& change : changes) host_.expose_addresses_in(bytes_of(change.data));
    Command command;
    command->setMergeChanges();
    link_->post(command, std::as_bytes(std::span(changes)));
    changes.clear();
    lock.lock();
  };
  for (const auto& [id, entry] : entries_) {
    const mirror::Twinned region = entry->twinned();
    const auto compare = [&](std::size_t at) {
      if (!mirror::page_differs(region, at)) return;
      mirror::take_change(region, at, changes.emplace_back());
      if (changes.size() == mirror::kMaxChanges) send();
    };
    const HostRegion& host = entry->region;
    if (host.written) {
      entry->compared_in = host.written->visit_since(entry->compared_in, host.used_bytes, compare);
    } else {
      for (std::size_t at = 0; at < host.used_bytes; at += mirror::kPageBytes) compare(at);
    }
  }
  if (!changes.empty()) send();
}

std::shared_ptr<Completion> Mirrors::expect_changes() {
  auto completion = std::make_shared<Completion>();
  completion->on_answer = [this](Bytes changes) { apply(changes); };
  return completion;
}

void Mirrors::collect_rest(const Completion& first) {
  if (first.answer.size() >= mirror::kChangesBeforeSequel * sizeof(PageChange)) pull();
}

void Mirrors::pull() {
  for (bool full = true; full;) {
    Command command;
    command->setCollectChanges();
    const auto completion = expect_changes();
    link_->ask(command, completion);
    full = completion->answer.size() >= mirror::kChangesBeforeSequel * sizeof(PageChange);
  }
}

void Mirrors::apply(Bytes changes) {
  const std::lock_guard lock(mutex_);
  for (const PageChange& change :
       std::span(reinterpret_cast<const PageChange*>(changes.data()), changes.size() / sizeof(PageChange))) {
    const auto found = entries_.find(ObjectId{change.mirror});
    if (found != entries_.end()) mirror::apply_change(found->second->twinned(), change);
  }
}

void Mirrors::clear() {
  std::vector<HostRegion*> regions;
  regions.reserve(entries_.size());
  for (const auto& [id, entry] : entries_) regions.push_back(&entry->region);
  for (HostRegion* region : regions) region->mirrors.erase(this);
}

}  // namespace dscuda::client
