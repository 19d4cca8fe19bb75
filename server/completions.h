// Device work that the server must act on once it is done. The server polls for it rather than
// block in the driver, so a thread that waits for one stream holds up no other.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "common/protocol/addresses.h"
#include "server/resources.h"

namespace dscuda::server {

class Completions {
 public:
  using Finish = std::function<void(CUresult)>;

  Completions(const Driver& cu, CUcontext context) : cu_(cu), context_(context) {}

  // `finish` runs after the work now in the stream. If it is empty, nobody waits for that, and only
  // `held` is let go.
  void after_stream(ObjectId id, CUstream stream, Finish finish, std::shared_ptr<void> held = {});
  void after_event(Owned<CUevent> event, Finish finish);
  void after_device(Finish finish);

  bool awaited() const { return awaited_ > 0; }

  // Finishes what is done, oldest first, and with it all that CUDA ordered before it.
  bool poll();

 private:
  struct Entry {
    std::uint64_t order;
    Owned<CUevent> event;
    bool ours;
    Finish finish;
    std::shared_ptr<void> held;
    CUresult status = CUDA_ERROR_NOT_READY;
  };
  // Entries of one stream complete in order. Any other entry has a queue to itself.
  using QueueKey = std::pair<ObjectId, std::uint64_t>;

  Owned<CUevent> spare_event();
  void add(QueueKey key, Entry entry);
  bool take_done(std::vector<Entry>& done);

  const Driver& cu_;
  CUcontext context_;
  std::map<QueueKey, std::deque<Entry>> queues_;
  std::vector<Owned<CUevent>> spare_events_;
  std::uint64_t added_ = 0;
  std::size_t awaited_ = 0;
};

}  // namespace dscuda::server
