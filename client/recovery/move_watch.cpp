#include "client/recovery/move_watch.h"

#include "common/base/quiet_thread.h"

namespace dscuda::client {
namespace {

constexpr std::chrono::milliseconds kReportPeriod{200};

}  // namespace

MoveWatch::MoveWatch(const MoveRequest& request) : request_(request) {
  request_.report(status_);
  thread_ = quiet_thread("dscuda-move", [this] { watch(); });
}

MoveWatch::~MoveWatch() {
  {
    const std::lock_guard lock(mutex_);
    watching_ = false;
  }
  over_.notify_one();
  thread_.join();
}

void MoveWatch::watch() {
  std::unique_lock lock(mutex_);
  while (!over_.wait_for(lock, kReportPeriod, [&] { return !watching_; })) {
    if (const auto loss = request_.source->remote.loss()) broken_off_ = JobFailed(loss->status());
    if (request_.cancelled()) broken_off_.emplace("the move was cancelled");
    if (broken_off_ && interrupt_) interrupt_();
    request_.report(status_);
  }
}

void MoveWatch::set_interrupt(std::function<void()> interrupt) {
  const std::lock_guard lock(mutex_);
  interrupt_ = std::move(interrupt);
}

void MoveWatch::update(const std::function<void(MoveStatus&)>& change) {
  const std::lock_guard lock(mutex_);
  const std::pair before(status_.phase, status_.target);
  change(status_);
  if (status_.phase == MoveStatus::Phase::FAILED) watching_ = false;
  if (before != std::pair(status_.phase, status_.target)) request_.report(status_);
}

void MoveWatch::check() const {
  const std::lock_guard lock(mutex_);
  if (broken_off_) throw Hopeless(*broken_off_);
}

void MoveWatch::commit() {
  const std::lock_guard lock(mutex_);
  if (broken_off_) throw Hopeless(*broken_off_);
  watching_ = false;
}

MoveStatus MoveWatch::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

}  // namespace dscuda::client
