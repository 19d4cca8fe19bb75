#include "client/remote/outbox.h"

#include <fmt/core.h>
#include <sys/prctl.h>

#include "common/base/error.h"
#include "common/base/quiet_thread.h"
#include "common/protocol/limits.h"

namespace dscuda::client {
namespace {

constexpr std::size_t kFullBatchBytes = 32 * kKiB;
constexpr std::chrono::microseconds kTick{50};
constexpr int kIdleTicks = 20;  // The timer keeps running this long, so a busy program need not wake it.

}  // namespace

Outbox::Outbox(Lane& lane, protocol::Stripes& stripes, Report& report, Hooks hooks)
    : lane_(lane),
      stripes_(stripes),
      report_(report),
      hooks_(std::move(hooks)),
      timer_(quiet_thread("dscuda-send", [this] { send_on_a_timer(); })) {}

Outbox::~Outbox() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  timer_wanted_.notify_one();
  timer_.join();
}

void Outbox::add(Command& command, Bytes data, std::shared_ptr<Completion> completion, bool caller_waits) {
  command->setDataBytes(data.size());
  command->setReplyWanted(completion != nullptr);
  if (const std::size_t bytes = command.builder().sizeInWords() * sizeof(capnp::word);
      bytes > protocol::kMaxCommandBytes) {
    throw CudaError(CUDA_ERROR_INVALID_VALUE, fmt::format("a command of {} bytes exceeds the limit of {}",
                                                          bytes, protocol::kMaxCommandBytes));
  }

  std::unique_lock lock(mutex_);
  batch_.append(command.builder());
  ++sequence_;
  if (completion) hooks_.expect(sequence_, std::move(completion));
  if (protocol::carriage_for(data.size()) != protocol::Carriage::in_frame) return send(lock, data, false);
  batch_.append(data);
  if (caller_waits || batch_.bytes().size() >= kFullBatchBytes) return send(lock, {}, caller_waits);
  unsent_.store(true, std::memory_order_relaxed);
  if (std::exchange(timer_asleep_, false)) timer_wanted_.notify_one();
}

void Outbox::flush_for_waiter() {
  if (!unsent_) return;
  std::unique_lock lock(mutex_);
  if (unsent_) send(lock, {}, true);
}

void Outbox::send(std::unique_lock<std::mutex>& lock, Bytes following, bool attended) {
  // The server may be blocked on a reply, and would then never read this.
  if (!attended) hooks_.sending_unattended();
  const std::lock_guard sending(sending_);
  std::swap(batch_, leaving_);
  unsent_ = false;
  lock.unlock();
  const protocol::Carriage carriage = protocol::carriage_for(following.size());
  const Bytes frames[] = {leaving_.bytes(), following};
  try {
    lane_.send(std::span(frames, carriage == protocol::Carriage::next_frame ? 2 : 1));
    if (carriage == protocol::Carriage::striped) stripes_.send(following);
    report_.bytes_sent += frames[0].size() + following.size();
  } catch (const std::exception& error) {
    hooks_.fail(error.what());
  }
  leaving_.clear();
}

void Outbox::send_on_a_timer() {
  prctl(PR_SET_TIMERSLACK, 1000);
  std::unique_lock lock(mutex_);
  while (true) {
    timer_wanted_.wait(lock, [&] { return closing_ || !timer_asleep_; });
    if (closing_) return;
    const std::uint64_t seen = sequence_;
    lock.unlock();
    for (int tick = 0; tick < kIdleTicks && !closing_; ++tick) {
      std::this_thread::sleep_for(kTick);
      if (!unsent_ || !lock.try_lock()) continue;
      unsent_ ? send(lock, {}, false) : lock.unlock();
    }
    lock.lock();
    timer_asleep_ = sequence_ == seen && !unsent_;
  }
}

}  // namespace dscuda::client
