// One turn of the daemon's only loop.
//
// Each part says afresh what it waits for, so no registration can outlive its object, and a daemon
// that waits for no deadline sleeps without a timer. A handler must not destroy what another handler
// refers to: parts mark their objects finished, and remove them between turns.
#pragma once

#include <poll.h>

#include <functional>
#include <vector>

#include "common/transport/connection.h"

namespace dscuda::daemon {

class Poller {
 public:
  void watch(int fd, short events, std::function<void()> handler);
  void wake_at(Clock::time_point time);

  // Sleeps until something is due, and runs the handlers of all that is.
  void wait();

 private:
  std::vector<pollfd> items_;
  std::vector<std::function<void()>> handlers_;
  Clock::time_point wake_ = Clock::time_point::max();
};

}  // namespace dscuda::daemon
