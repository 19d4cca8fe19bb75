#include "client/remote/inbox.h"

#include <poll.h>

#include <algorithm>
#include <cstdio>

#include "common/base/error.h"
#include "common/base/quiet_thread.h"
#include "common/protocol/limits.h"
#include "common/protocol/spin.h"

namespace dscuda::client {
namespace {

using namespace std::chrono_literals;

constexpr int kLongestSleepMs = 10;

void print(Bytes text, std::FILE* stream) {
  if (text.empty()) return;
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

void note_launches(wire::LaunchTally::Reader tally, Report& report) {
  LaunchCounts counts{};
  for (unsigned i = 0; i < std::min<std::size_t>(tally.getCounts().size(), counts.size()); ++i) {
    counts[i] = tally.getCounts()[i];
  }
  LaunchTimes times{};
  for (unsigned i = 0; i < std::min<std::size_t>(tally.getMilliseconds().size(), kLaunchForms); ++i) {
    times[i] = tally.getMilliseconds()[i];
  }
  times.back() = tally.getYieldedMilliseconds();
  report.note_launches(tally.getFirstModule(), counts, times);
}

}  // namespace

Inbox::Inbox(Lane& lane, protocol::Stripes& stripes, Report& report, Fail fail)
    : lane_(lane),
      stripes_(stripes),
      report_(report),
      fail_(std::move(fail)),
      background_(quiet_thread("dscuda-receive", [this] { background_loop(); })) {}

Inbox::~Inbox() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  background_wanted_.notify_one();
  background_.join();
}

void Inbox::expect(std::uint64_t sequence, std::shared_ptr<Completion> completion) {
  const std::lock_guard lock(mutex_);
  expected_.emplace(sequence, std::move(completion));
}

void Inbox::read_in_background() {
  const std::lock_guard lock(mutex_);
  if (!expected_.empty() && !someone_reads_) background_wanted_.notify_one();
}

void Inbox::wait(Completion& completion) {
  std::unique_lock lock(mutex_);
  progress_.wait(lock, [&] { return completion.done || !someone_reads_; });
  if (completion.done) return;
  take_turn(lock, [&] { read_until_done(completion); });
  if (!expected_.empty()) background_wanted_.notify_one();
}

template <class Reading>
void Inbox::take_turn(std::unique_lock<std::mutex>& lock, const Reading& reading) {
  someone_reads_ = true;
  lock.unlock();
  std::optional<CudaError> loss;
  try {
    reading();
  } catch (const kj::Exception&) {
    loss = fail_("it sent a malformed reply");
  } catch (const std::exception& error) {
    loss = fail_(error.what());
  }
  lock.lock();
  if (loss) {
    for (const auto& [sequence, completion] : std::exchange(expected_, {})) {
      completion->status = loss->status();
      completion->message = loss->what();
      completion->done = true;
    }
  }
  someone_reads_ = false;
  progress_.notify_all();
}

void Inbox::read_until_done(const Completion& completion) {
  const auto spin_until =
      std::chrono::steady_clock::now() + protocol::affordable_spin(protocol::kSpinForDevice);
  while (!completion.done) {
    if (lane_.readable(std::chrono::steady_clock::now() < spin_until ? 0h : 1h)) read_reply();
  }
}

void Inbox::read_reply() {
  lane_.receive(frame_.resize(lane_.next_size()));
  Bytes rest = frame_.bytes();
  report_.bytes_received += rest.size();
  protocol::IncomingMessage message(rest);
  const auto reply = message.root<wire::Reply>();
  const Bytes output = protocol::as_bytes(reply.getStandardOutput());
  const std::uint64_t before = output_bytes_.fetch_add(output.size());
  print(output.subspan(std::min(output.size(), std::max(shown_before_.load(), before) - before)), stdout);
  print(protocol::as_bytes(reply.getStandardError()), stderr);
  if (reply.hasLaunches()) note_launches(reply.getLaunches(), report_);
  if (reply.getSequence() == 0) return;

  std::unique_lock lock(mutex_);
  const auto found = expected_.find(reply.getSequence());
  if (found == expected_.end()) throw Error(ErrorKind::failed, "it answered a command that was not asked");
  const std::shared_ptr<Completion> completion = found->second;
  lock.unlock();

  receive_answer(*completion, reply.getDataBytes(), rest);
  if (reply.getProvisional()) return;
  completion->status = static_cast<CUresult>(std::min<std::uint32_t>(reply.getStatus(), CUDA_ERROR_UNKNOWN));
  completion->message = reply.getMessage().cStr();
  if (completion->status == CUDA_SUCCESS) {
    if (completion->answered_bytes < completion->destination.size()) {
      throw Error(ErrorKind::failed, "it left out the data of an answer");
    }
    if (completion->on_answer) completion->on_answer(completion->answer);
  }
  if (completion->on_reply) completion->on_reply();

  lock.lock();
  expected_.erase(reply.getSequence());
  completion->done = true;
  progress_.notify_all();
}

void Inbox::receive_answer(Completion& completion, std::size_t bytes, Bytes rest_of_frame) {
  if (bytes == 0) return;
  MutableBytes into = completion.destination;
  if (into.empty() && bytes <= protocol::kMaxImageBytes) {
    completion.answer.resize(bytes);
    into = completion.answer;
  }
  if (into.size() != bytes) throw Error(ErrorKind::failed, "it sent an answer of the wrong size");
  completion.answered_bytes = bytes;

  const protocol::Carriage carriage = protocol::carriage_for(bytes);
  if (carriage == protocol::Carriage::in_frame) {
    const Bytes data = protocol::take_data(rest_of_frame, bytes);
    std::copy(data.begin(), data.end(), into.begin());
    return;
  }
  carriage == protocol::Carriage::next_frame ? lane_.receive(into) : stripes_.receive(into);
  report_.bytes_received += bytes;
}

void Inbox::background_loop() {
  std::unique_lock lock(mutex_);
  while (true) {
    background_wanted_.wait(lock, [&] { return closing_ || (!expected_.empty() && !someone_reads_); });
    if (closing_) return;
    take_turn(lock, [&] {
      while (lane_.readable(0h)) read_reply();
    });
    if (expected_.empty()) continue;
    // It sleeps without the turn, so that a caller who comes to wait can take that at once. That caller
    // may read ahead and leave a reply in the lane, where no poll sees it, so the sleep has a limit.
    lock.unlock();
    pollfd socket{.fd = lane_.fd(), .events = POLLIN};
    poll(&socket, 1, kLongestSleepMs);
    lock.lock();
  }
}

}  // namespace dscuda::client
