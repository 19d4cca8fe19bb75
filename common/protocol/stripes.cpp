#include "common/protocol/stripes.h"

#include <algorithm>

#include "common/base/error.h"
#include "common/base/quiet_thread.h"
#include "common/protocol/limits.h"

namespace dscuda::protocol {

Share::Share(unsigned stripe, unsigned stripes, std::size_t total_bytes)
    : stripe_(stripe),
      total_bytes_(total_bytes),
      chunk_bytes_(std::min(round_up(total_bytes / stripes + 1, 256 * kKiB), kChunkBytes)),
      stride_(chunk_bytes_ * stripes),
      offset_(chunk_bytes_ * stripe) {}

std::optional<Chunk> Share::next() {
  if (offset_ >= total_bytes_) return std::nullopt;
  const Chunk chunk{offset_, std::min(chunk_bytes_, total_bytes_ - offset_)};
  offset_ += stride_;
  return chunk;
}

Stripes::Stripes(unsigned count, unsigned first_lane, std::function<Lane(unsigned)> open_lane)
    : first_lane_(first_lane), open_lane_(std::move(open_lane)), lanes_(count) {}

Stripes::~Stripes() {
  shut_down();
  for (std::thread& thread : threads_) thread.join();
}

void Stripes::run(std::size_t total_bytes, const Work& work) {
  std::unique_lock lock(mutex_);
  if (closed_) throw Error(ErrorKind::disconnected, "the connection is closed");
  while (threads_.size() < lanes_.size()) {
    threads_.push_back(quiet_thread("dscuda-stripe", [this, stripe = threads_.size()] { serve(stripe); }));
  }
  work_ = &work;
  total_bytes_ = total_bytes;
  busy_ = threads_.size();
  ++transfers_;
  started_.notify_all();
  finished_.wait(lock, [&] { return busy_ == 0; });
  if (failure_) std::rethrow_exception(failure_);
}

void Stripes::send(Bytes data) {
  run(data.size(), [&](Lane& lane, Share share) {
    // In one call, after which a resumable lane has only the last few chunks to copy.
    std::vector<Bytes> frames;
    while (const auto chunk = share.next()) frames.push_back(data.subspan(chunk->offset, chunk->bytes));
    lane.send(frames);
  });
}

void Stripes::receive(MutableBytes into) {
  run(into.size(), [&](Lane& lane, Share share) {
    while (const auto chunk = share.next()) lane.receive(into.subspan(chunk->offset, chunk->bytes));
  });
}

void Stripes::shut_down() {
  const std::lock_guard lock(mutex_);
  shut_down_locked();
}

void Stripes::shut_down_locked() {
  closed_ = true;
  for (auto& lane : lanes_) {
    if (lane) lane->shut_down();
  }
  started_.notify_all();
}

void Stripes::serve(unsigned stripe) {
  std::unique_lock lock(mutex_);
  for (std::uint64_t served = 0;; ++served) {
    started_.wait(lock, [&] { return closed_ || transfers_ > served; });
    if (transfers_ == served) return;
    lock.unlock();
    try {
      if (!lanes_[stripe]) {
        Lane lane = open_lane_(first_lane_ + stripe);
        const std::lock_guard guard(mutex_);
        if (closed_) lane.shut_down();
        lanes_[stripe] = std::move(lane);
      }
      (*work_)(*lanes_[stripe], Share(stripe, lanes_.size(), total_bytes_));
      lock.lock();
    } catch (...) {
      lock.lock();
      if (!failure_) failure_ = std::current_exception();
      shut_down_locked();
    }
    if (--busy_ == 0) finished_.notify_one();
  }
}

}  // namespace dscuda::protocol
