#include "client/gpu/backlog.h"

#include "client/gpu/session.h"
#include "common/base/quiet_thread.h"

namespace dscuda::client {

bool Backlog::blocks(const Stream& stream, const Operation& operation) const {
  const auto* wait = std::get_if<WaitEvent>(&operation);
  return holds(stream) || (wait && pending(wait->marker->held));
}

void Backlog::add(const std::shared_ptr<Stream>& stream, Operation operation) {
  if (!started_)
    quiet_thread("dscuda-backlog", [this, keep = session_.shared_from_this()]() mutable {
      const std::lock_guard lock(session_.shared().lock);
      work();
      keep.reset();
    }).detach();
  started_ = true;

  const std::uint64_t ticket = timeline_.add(*stream);
  if (const auto* record = std::get_if<RecordEvent>(&operation)) record->marker->held = ticket;
  entries_.push_back({stream, std::move(operation)});
  added_.notify_one();
}

void Backlog::drain_to(std::uint64_t ticket) {
  if (pending(ticket)) {
    if (in_host_function) {
      throw CudaError(CUDA_ERROR_NOT_PERMITTED, "a host function in a stream may not wait for CUDA work");
    }
    session_.shared().lock.wait(advanced_, [&] { return closed_ || !pending(ticket); });
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Backlog::close() {
  closed_ = true;
  entries_.clear();
  added_.notify_one();
  advanced_.notify_all();
}

void Backlog::work() {
  while (true) {
    session_.shared().lock.wait(added_, [&] { return closed_ || !entries_.empty(); });
    if (closed_) return;
    const Entry entry = std::move(entries_.front());
    entries_.pop_front();
    try {
      session_.issue(*entry.stream, entry.operation);
    } catch (...) {
      if (!failure_) failure_ = std::current_exception();
    }
    ++issued_;
    advanced_.notify_all();
  }
}

}  // namespace dscuda::client
