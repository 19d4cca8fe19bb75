#include "server/state/snapshot_view.h"

#include <fmt/core.h>

namespace dscuda::server {

void SnapshotView::publish(Copies copies, std::string obstacle) {
  const std::lock_guard lock(mutex_);
  copies_ = std::move(copies);
  obstacle_ = std::move(obstacle);
}

void SnapshotView::withdraw() {
  const std::lock_guard lock(mutex_);
  copies_.reset();
}

// Only this thread changes the copies, so it can look at them without the lock.
bool SnapshotView::move_to_host() {
  if (!copies_) return false;
  bool moved = false;
  for (const auto& [id, copy] : *copies_) {
    if (!copy->on_device()) continue;
    const std::lock_guard lock(mutex_);
    copy->move_to_host();
    moved = true;
  }
  return moved;
}

const SnapshotView::Copies& SnapshotView::published() const {
  if (!copies_) throw CudaError(CUDA_ERROR_ILLEGAL_STATE, "the server has no snapshot");
  return *copies_;
}

peer::Survey SnapshotView::survey() {
  const std::lock_guard lock(mutex_);
  peer::Survey survey{{}, obstacle_};
  for (const auto& [id, copy] : published()) copy->list(id, survey.chunks);
  return survey;
}

void SnapshotView::read(Chunks chunks, std::byte* into, CUstream stream) {
  const std::lock_guard lock(mutex_);
  const Copies& copies = published();
  StreamDrain drain(cu_, stream);
  for (const digest::ChunkDigest& chunk : chunks) {
    const auto found = copies.find(ObjectId{chunk.region});
    if (found == copies.end() || !found->second->holds(chunk)) {
      throw CudaError(CUDA_ERROR_INVALID_VALUE,
                      fmt::format("the snapshot does not have chunk {} of region {} as it was surveyed",
                                  chunk.index, chunk.region));
    }
    found->second->read(chunk.index, into, stream);
    into += chunk.bytes;
  }
  drain.finish();
}

}  // namespace dscuda::server
