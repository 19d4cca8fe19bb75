#include "daemon/poller.h"

#include <algorithm>

#include "daemon/system_error.h"

namespace dscuda::daemon {

void Poller::watch(int fd, short events, std::function<void()> handler) {
  items_.push_back({fd, events, 0});
  handlers_.push_back(std::move(handler));
}

void Poller::wake_at(Clock::time_point time) { wake_ = std::min(wake_, time); }

void Poller::wait() {
  int timeout = -1;
  if (wake_ != Clock::time_point::max()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(wake_ - Clock::now());
    timeout = static_cast<int>(std::max<std::int64_t>(left.count(), 0));
  }
  if (::poll(items_.data(), items_.size(), timeout) < 0) {
    if (errno == EINTR) return;
    throw_system_error("wait for events");
  }
  for (std::size_t i = 0; i < items_.size(); ++i) {
    if (items_[i].revents != 0) handlers_[i]();
  }
}

}  // namespace dscuda::daemon
