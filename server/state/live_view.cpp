#include "server/state/live_view.h"

#include <fmt/core.h>

#include <cstring>

namespace dscuda::server {
namespace {

// A peer that takes longer is behind a kernel, which may itself be waiting for the job's next command.
constexpr std::chrono::seconds kPatienceWithPeers{5};

}  // namespace

void LiveView::add(ObjectId id, Tracked object) {
  const std::lock_guard lock(table_mutex_);
  table_.emplace(id, Entry{std::move(object), nullptr});
}

void LiveView::remove(ObjectId id) {
  Table::node_type removed;  // Freeing may wait for the device, so it comes after the unlocking.
  const std::lock_guard lock(table_mutex_);
  removed = table_.extract(id);
}

std::optional<LiveView::Exclusion> LiveView::stand_back() {
  if (!used_) return std::nullopt;
  Exclusion exclusion(reading_, kPatienceWithPeers);
  if (!exclusion) return exclusion;
  const std::lock_guard lock(table_mutex_);
  for (auto& [id, entry] : table_) {
    if (entry.region && entry.region->is_shadow()) entry.region.reset();
  }
  return exclusion;
}

LiveView::Table LiveView::open_all() {
  Table held;
  {
    const std::lock_guard lock(table_mutex_);
    held = table_;
  }
  for (auto& [id, entry] : held) {
    if (!entry.region) entry.region = entry.object->open(TrackedObject::User::peer);
  }
  return held;
}

peer::Survey LiveView::survey_held(const Table& held) {
  peer::Survey survey;
  std::vector<NamedRegion> regions;
  for (const auto& [id, entry] : held) {
    if (entry.region) regions.push_back({id, entry.region.get()});
    if (survey.obstacle.empty()) survey.obstacle = entry.object->obstacle();
  }
  const StreamDrain drain(cu_, kernels_->stream());
  survey.chunks = digest_regions(*kernels_, regions);

  const std::lock_guard lock(table_mutex_);
  for (const auto& [id, entry] : held) {
    const auto found = table_.find(id);
    if (found != table_.end() && found->second.object == entry.object) found->second.region = entry.region;
  }
  return survey;
}

peer::Survey LiveView::survey() {
  used_ = true;
  const Exclusion exclusion(reading_);
  return survey_held(open_all());
}

LiveView::Table LiveView::look_up(Chunks chunks) {
  Table held;
  const std::lock_guard lock(table_mutex_);
  for (const digest::ChunkDigest& chunk : chunks) {
    if (const auto found = table_.find(ObjectId{chunk.region}); found != table_.end()) held.insert(*found);
  }
  return held;
}

void LiveView::read(Chunks chunks, std::byte* into, CUstream stream) {
  used_ = true;
  {
    const std::shared_lock sharing(reading_);
    const Table held = look_up(chunks);
    if (std::all_of(held.begin(), held.end(),
                    [](const auto& named) { return named.second.region != nullptr; })) {
      return copy_out(held, chunks, into, stream);
    }
  }
  const Exclusion exclusion(reading_);
  const Table held = open_all();
  survey_held(held);
  copy_out(held, chunks, into, stream);
}

void LiveView::copy_out(const Table& held, Chunks chunks, std::byte* into, CUstream stream) const {
  StreamDrain drain(cu_, stream);
  while (!chunks.empty()) {
    const Chunks run = chunks.first(adjacent_chunks(chunks));
    const auto found = held.find(ObjectId{run[0].region});
    const Region* region = found == held.end() ? nullptr : found->second.region.get();
    std::size_t bytes = 0;
    for (const digest::ChunkDigest& chunk : run) {
      if (found != held.end() && !(region && region->has(chunk))) {
        throw CudaError(CUDA_ERROR_INVALID_VALUE, fmt::format("region {} has no chunk {} of {} bytes",
                                                              chunk.region, chunk.index, chunk.bytes));
      }
      bytes += chunk.bytes;
    }
    if (region) {
      check(cu_.cuMemcpyDtoHAsync(into, region->chunk_address(run[0].index), bytes, stream));
    } else {
      std::memset(into, 0, bytes);
    }
    into += bytes;
    chunks = chunks.subspan(run.size());
  }
  drain.finish();
}

}  // namespace dscuda::server
