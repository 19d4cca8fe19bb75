#include "server/staging.h"

#include <thread>

#include "common/protocol/limits.h"

namespace dscuda::server {
namespace {

constexpr std::size_t kMaxBuffers = 48;
constexpr std::size_t kAlignment = 512;

}  // namespace

Staging::Staging(const Driver& cu, Completions& completions) : cu_(cu), completions_(completions) {
  move_to_free_buffer();
}

Staging::Lease Staging::take(std::size_t bytes) {
  require(bytes <= protocol::kChunkBytes);
  if (buffers_[current_].use_count() == 1) used_ = 0;
  if (used_ + bytes > protocol::kChunkBytes) {
    completions_.poll();
    while (!move_to_free_buffer()) {
      if (!completions_.poll()) std::this_thread::sleep_for(std::chrono::microseconds{100});
    }
  }
  Lease lease{buffers_[current_]->bytes().subspan(used_, bytes), buffers_[current_]};
  used_ += round_up(bytes, kAlignment);
  return lease;
}

bool Staging::move_to_free_buffer() {
  std::size_t free = 0;
  while (free < buffers_.size() && buffers_[free].use_count() > 1) ++free;
  if (free == kMaxBuffers) return false;
  if (free == buffers_.size()) buffers_.push_back(std::make_shared<PinnedBuffer>(cu_, protocol::kChunkBytes));
  current_ = free;
  used_ = 0;
  return true;
}

StripeStaging::Slot& StripeStaging::next(const Driver& cu, std::size_t limit) {
  const bool grow =
      slots_.size() < 2 ||
      (slots_.size() < limit && cu.cuEventQuery(slots_.front()->copied.get()) == CUDA_ERROR_NOT_READY);
  if (grow) {
    slots_.push_back(std::make_unique<Slot>(Slot{PinnedBuffer(cu, protocol::kChunkBytes), make_event(cu)}));
  } else {
    check(cu.cuEventSynchronize(slots_.front()->copied.get()));
    slots_.push_back(std::move(slots_.front()));
    slots_.pop_front();
  }
  return *slots_.back();
}

}  // namespace dscuda::server
