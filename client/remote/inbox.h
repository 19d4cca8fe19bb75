// Replies from a server. The thread that waits reads them itself, since handing one over from
// another thread would double the round trip. A background thread reads only what nobody waits for.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "client/core/device.h"
#include "client/core/report.h"
#include "common/protocol/stripes.h"

namespace dscuda::client {

class Inbox {
 public:
  // Shuts the lanes down, and gives the error that all outstanding commands end with.
  using Fail = std::function<CudaError(const std::string& why)>;

  Inbox(Lane& lane, protocol::Stripes& stripes, Report& report, Fail fail);
  ~Inbox();  // The lane must have been shut down.

  void expect(std::uint64_t sequence, std::shared_ptr<Completion> completion);
  void wait(Completion& completion);
  void read_in_background();

  // How much device code has printed, and how much of that to leave out because a replay repeats it.
  std::uint64_t output_bytes() const { return output_bytes_; }
  void skip_output(std::uint64_t bytes) { shown_before_ = bytes; }

 private:
  template <class Reading>
  void take_turn(std::unique_lock<std::mutex>& lock, const Reading& reading);
  void read_until_done(const Completion& completion);
  void read_reply();
  void receive_answer(Completion& completion, std::size_t bytes, Bytes rest_of_frame);
  void background_loop();

  Lane& lane_;
  protocol::Stripes& stripes_;
  Report& report_;
  const Fail fail_;
  protocol::Frame frame_;
  std::atomic<std::uint64_t> output_bytes_ = 0;
  std::atomic<std::uint64_t> shown_before_ = 0;

  std::mutex mutex_;
  std::unordered_map<std::uint64_t, std::shared_ptr<Completion>> expected_;
  bool someone_reads_ = false;
  bool closing_ = false;
  std::condition_variable progress_;
  std::condition_variable background_wanted_;
  std::thread background_;
};

}  // namespace dscuda::client
