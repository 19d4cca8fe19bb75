#include "server/state/job_state.h"

#include <fmt/core.h>

#include <unordered_set>

namespace dscuda::server {
namespace {

using Digests = RegionCopy::Digests;

CudaError no_room_on_host() {
  return CudaError(CUDA_ERROR_OUT_OF_MEMORY,
                   "a checkpoint fits in neither the GPU's memory nor the server's. Use less device memory, "
                   "or a GPU without replicas");
}

}  // namespace

void JobState::add(ObjectId id, std::unique_ptr<Region> region) {
  if (regions_.contains(id)) throw CudaError(CUDA_ERROR_INVALID_HANDLE);
  check(cu_.cuMemsetD8Async(region->address(), 0, region->bytes(), kernels_.stream()));
  region->scatter();
  kernels_.finish();
  const auto entry = std::make_shared<Entry>();
  entry->id = id;
  entry->region = std::move(region);
  regions_[id] = owners_[id] = entry;
}

void JobState::keep_for(ObjectId mapping, ObjectId memory) { owners_.emplace(mapping, owners_.at(memory)); }

void JobState::release(ObjectId id) {
  const auto owner = owners_.find(id);
  if (owner == owners_.end()) return;
  if (owner->second.use_count() == 1) regions_.erase(owner->second->id);
  owners_.erase(owner);
}

JobState::Entries JobState::entries() const {
  Entries all;
  all.reserve(regions_.size());
  for (const auto& named : regions_) all.push_back(named.second.lock().get());
  return all;
}

RegionCopy& JobState::copy_of(Entry& entry, unsigned slot) const {
  if (!entry.copies[slot]) entry.copies[slot].emplace(cu_, kernels_.stream(), *entry.region);
  return *entry.copies[slot];
}

template <class Visit>
void JobState::survey(const Entries& entries, const Visit& visit) {
  std::vector<DigestTask> tasks;
  for (const Entry* entry : entries) {
    const Region& region = *entry->region;
    region.gather();
    for (std::size_t i = 0; i < region.chunk_count(); ++i) {
      tasks.push_back({region.chunk_address(i), region.chunk_bytes(i), 0});
    }
  }
  kernels_.digest_each(tasks);
  Digests rest = tasks;
  for (Entry* entry : entries) {
    visit(*entry, rest.first(entry->region->chunk_count()));
    rest = rest.subspan(entry->region->chunk_count());
  }
}

std::vector<digest::ChunkDigest> JobState::digests(capnp::List<std::uint64_t>::Reader except) {
  std::unordered_set<ObjectId> left_out;
  for (const std::uint64_t id : except) left_out.insert(ObjectId{id});
  Entries wanted = entries();
  std::erase_if(wanted, [&](const Entry* entry) { return left_out.contains(entry->id); });

  std::vector<digest::ChunkDigest> chunks;
  survey(wanted, [&](const Entry& entry, Digests now) {
    for (std::uint32_t i = 0; i < now.size(); ++i) {
      chunks.push_back({raw(entry.id), i, static_cast<std::uint32_t>(now[i].bytes), now[i].digest});
    }
  });
  return chunks;
}

JobState::Selection JobState::select(ChunkNames names) const {
  if (names.size() > kMaxChunksAtOnce) {
    throw CudaError(CUDA_ERROR_INVALID_VALUE,
                    fmt::format("{} chunks exceed the limit of {}", names.size(), kMaxChunksAtOnce));
  }
  Selection selection;
  for (const auto name : names) {
    const auto found = regions_.find(ObjectId{name.getRegion()});
    require(found != regions_.end(), CUDA_ERROR_INVALID_HANDLE);
    const Region* region = found->second.lock()->region.get();
    require(name.getIndex() < region->chunk_count());
    selection.chunks.push_back(
        {region->chunk_address(name.getIndex()), region->chunk_bytes(name.getIndex()), 0});
    selection.bytes += selection.chunks.back().bytes;
    if (std::count(selection.regions.begin(), selection.regions.end(), region) == 0) {
      selection.regions.push_back(region);
    }
  }
  for (const Region* region : selection.regions) region->gather();
  return selection;
}

std::vector<std::byte> JobState::read(ChunkNames names) const {
  const Selection selection = select(names);
  std::vector<std::byte> data(selection.bytes);
  std::byte* at = data.data();
  for (const DigestTask& chunk : selection.chunks) {
    check(cu_.cuMemcpyDtoHAsync(at, chunk.address, chunk.bytes, kernels_.stream()));
    at += chunk.bytes;
  }
  kernels_.finish();
  return data;
}

void JobState::write(ChunkNames names, Bytes data) const {
  const Selection selection = select(names);
  if (selection.bytes != data.size()) {
    kernels_.finish();
    throw CudaError(CUDA_ERROR_INVALID_VALUE,
                    fmt::format("the chunks hold {} bytes, but {} came", selection.bytes, data.size()));
  }
  for (const DigestTask& chunk : selection.chunks) {
    check(cu_.cuMemcpyHtoDAsync(chunk.address, data.data(), chunk.bytes, kernels_.stream()));
    data = data.subspan(chunk.bytes);
  }
  for (const Region* region : selection.regions) region->scatter();
  kernels_.finish();
}

void JobState::save(unsigned slot) {
  require(slot < kSlots);
  try {
    survey(entries(), [&](Entry& entry, Digests now) { copy_of(entry, slot).save(now); });
    kernels_.finish();
    saved_[slot] = true;
  } catch (const std::bad_alloc&) {
    drop(slot);
    throw no_room_on_host();
  } catch (...) {
    drop(slot);
    throw;
  }
}

void JobState::restore(unsigned slot) {
  require(slot < kSlots);
  if (!saved_[slot]) {
    throw CudaError(
        CUDA_ERROR_ILLEGAL_STATE,
        fmt::format("there is no snapshot in slot {}: none was taken, or taking it failed", slot));
  }
  Entries changed;
  survey(entries(), [&](Entry& entry, Digests now) {
    const RegionCopy& copy = copy_of(entry, slot);
    if (copy.matches(now)) return;
    copy.restore(now);
    entry.region->scatter();
    changed.push_back(&entry);
  });
  // A snapshot lies in the same fallible memory as the state.
  survey(changed, [&](Entry& entry, Digests now) {
    if (copy_of(entry, slot).matches(now)) return;
    throw CudaError(CUDA_ERROR_ECC_UNCORRECTABLE,
                    "a checkpoint was damaged while the server held it. Check the GPU and the host's memory");
  });
}

void JobState::drop(unsigned slot) {
  require(slot < kSlots);
  saved_[slot] = false;
  for (Entry* entry : entries()) entry->copies[slot].reset();
}

bool JobState::move_snapshots_to_host() {
  bool moved = false;
  try {
    for (Entry* entry : entries()) {
      for (std::optional<RegionCopy>& copy : entry->copies) {
        if (!copy || !copy->on_device()) continue;
        copy->move_to_host();
        moved = true;
      }
    }
  } catch (const std::bad_alloc&) {
    throw no_room_on_host();
  }
  return moved;
}

}  // namespace dscuda::server
