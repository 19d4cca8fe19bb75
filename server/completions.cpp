#include "server/completions.h"

#include <algorithm>

namespace dscuda::server {

void Completions::after_stream(ObjectId id, CUstream stream, Finish finish, std::shared_ptr<void> held) {
  Owned<CUevent> event = spare_event();
  check(cu_.cuEventRecord(event.get(), stream));
  add({id, 0}, {++added_, std::move(event), true, std::move(finish), std::move(held)});
}

void Completions::after_event(Owned<CUevent> event, Finish finish) {
  ++added_;
  add({ObjectId::none, added_}, {added_, std::move(event), false, std::move(finish)});
}

void Completions::after_device(Finish finish) {
  Owned<CUevent> event = spare_event();
  check(cu_.cuCtxRecordEvent(context_, event.get()));
  ++added_;
  add({ObjectId::none, added_}, {added_, std::move(event), true, std::move(finish)});
}

bool Completions::poll() {
  std::vector<Entry> done;
  // An entry that is done may have waited for one in a queue that this pass had already left.
  while (take_done(done)) {
  }
  std::sort(done.begin(), done.end(), [](const Entry& a, const Entry& b) { return a.order < b.order; });
  for (Entry& entry : done) {
    if (entry.finish) {
      --awaited_;
      cu_.cuEventSynchronize(entry.event.get());  // Returns at once, and flushes device printf.
      entry.finish(entry.status);
    }
    if (entry.ours) spare_events_.push_back(std::move(entry.event));
  }
  return !done.empty();
}

Owned<CUevent> Completions::spare_event() {
  if (spare_events_.empty()) return make_event(cu_);
  Owned<CUevent> event = std::move(spare_events_.back());
  spare_events_.pop_back();
  return event;
}

void Completions::add(QueueKey key, Entry entry) {
  if (entry.finish) ++awaited_;
  queues_[key].push_back(std::move(entry));
}

bool Completions::take_done(std::vector<Entry>& done) {
  const std::size_t before = done.size();
  for (auto queue = queues_.begin(); queue != queues_.end();) {
    std::deque<Entry>& entries = queue->second;
    for (; !entries.empty(); entries.pop_front()) {
      entries.front().status = cu_.cuEventQuery(entries.front().event.get());
      if (entries.front().status == CUDA_ERROR_NOT_READY) break;
      done.push_back(std::move(entries.front()));
    }
    queue = entries.empty() ? queues_.erase(queue) : std::next(queue);
  }
  return done.size() > before;
}

}  // namespace dscuda::server
