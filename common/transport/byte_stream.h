// The bytes of one lane, which can outlive the connection that carries them (lane_handshake.h).
//
// A resumable stream keeps what it has sent until the peer's receipt for it comes. It makes that copy after
// the write, and only of what is still unconfirmed then: little when the sender is the slower end, and at
// the cost of idle time when it is not. The sender never waits for a receipt. Past a limit it forgets the
// oldest bytes, and a break that would need them fails the stream.
//
// One thread may send while another receives. While the stream is broken, both wait.
#pragma once

#include <sys/uio.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>

#include "common/transport/connection.h"
#include "common/transport/kept_bytes.h"

namespace dscuda {

class ByteStream : public std::enable_shared_from_this<ByteStream> {
 public:
  using Socket = std::shared_ptr<PrivateSocket>;

  struct Policy {
    std::chrono::seconds silence_limit;  // Of the peer's machine, before the connection counts as broken.
    bool resumable = false;

    // Stands for the peer itself. Neither end closes it in order to resume, so a close that cannot be a
    // proxy's is final, and so is silence.
    bool vital = false;

    std::optional<std::chrono::seconds> mending_limit;          // For the end that can only wait.
    std::function<void(std::shared_ptr<ByteStream>)> on_break;  // For the end that mends. Must not wait.

    // More than the socket buffers of both ends and of a proxy hold, as Linux sizes them.
    std::size_t max_kept_bytes = 128 * kMiB;
  };

  // Broken until it is given a connection.
  explicit ByteStream(Policy policy) : policy_(std::move(policy)) {}

  bool resumable() const { return policy_.resumable; }
  void set_spin(std::chrono::nanoseconds spin) { spin_.store(spin, std::memory_order_relaxed); }
  int fd();

  // Sending. Each call ends between two frames.
  void write(std::span<const iovec> parts);

  // Lets `fill` make `count` bytes where they are kept. They leave with the next call that flushes.
  template <class Fill>
  void write_in_place(std::size_t count, bool flushes, const Fill& fill) {
    Lock lock = enter(sending_);
    make_room();
    fill(kept_.extend(count));
    if (flushes) flush(lock);
  }

  // Receiving.
  bool readable(std::chrono::nanoseconds timeout);
  void peek(MutableBytes header);
  void read(MutableBytes header, MutableBytes payload);

  // Mending, for any thread. `direct` says that no proxy lies on the way.
  void start(Socket socket, bool direct);  // The first connection, on which neither end has sent anything.
  void attach(Socket socket, bool direct);

  // After `attach`: trades counts with the peer, then sends again what it lacks, however long that takes.
  // False if the counts were not traded, which leaves the stream broken.
  bool join(const Socket& socket, Clock::time_point deadline);

  // Gives up the connection if it is dead though nobody has noticed, or else if it is older than `age`.
  void break_if_dead();
  void break_if_older(Clock::duration age);

  void await_connection();
  bool failed() const { return stage_ == Stage::failed; }
  std::string cause();  // Of the failure, or of the last break.

  // Ending, for any thread. After a farewell the stream still works, but the peer will not wait for it.
  void say_farewell();
  void stop_resuming();  // As if the peer had said it.
  void mark_failed(std::string_view why);
  [[noreturn]] void fail(std::string_view why);

 private:
  enum class Stage { whole, broken, joining, failed };
  using Lock = std::unique_lock<std::mutex>;
  class Spin;

  bool whole() const { return stage_ == Stage::whole; }
  bool inherited() const { return fork_depth_ != PrivateSocket::fork_depth(); }
  Lock enter(std::mutex& side);
  [[noreturn]] void throw_failure();

  // In byte_stream.cpp.
  std::size_t write_once(std::span<iovec> parts, Spin& wait);
  void keep_tail(std::span<const iovec> parts, std::uint64_t start);
  void write_kept();
  void flush(Lock& lock);
  void make_room();
  void collect_receipts();
  void send_receipt();
  bool send_signal(unsigned char signal);
  std::size_t take_signals(Bytes bytes);
  std::size_t buffered() const { return end_ - begin_; }
  bool has_frame_bytes(std::size_t count);
  ssize_t read_once(MutableBytes direct, int flags);
  std::size_t read_some(Lock& lock, MutableBytes direct);
  bool try_read();
  void handle_error(int error, Spin& wait, std::string_view bad_pointer);

  // In byte_stream_mending.cpp.
  void lose_connection(int error);  // Zero for a close.
  void break_off(Lock lock, std::string_view why);
  void await_mending(Clock::time_point deadline);
  void wait_until_whole(Lock& side);
  std::optional<std::uint64_t> trade_counts(Clock::time_point deadline);

  const Policy policy_;
  const unsigned fork_depth_ = PrivateSocket::fork_depth();
  std::atomic<std::chrono::nanoseconds> spin_{};
  std::atomic<std::uint64_t> confirmed_ = 0;
  std::atomic<bool> peer_is_leaving_ = false;

  // Replaced under all three mutexes.
  Socket socket_;
  bool direct_ = false;
  std::uint64_t taken_before_ = 0;

  std::mutex mutex_;  // Taken last.
  std::condition_variable stage_changed_;
  std::atomic<Stage> stage_ = Stage::broken;
  Clock::time_point since_ = Clock::now();  // When it last broke or became whole.
  std::string cause_;
  Socket polled_;  // So that the number which `fd` gave last is not reused under a poll.

  alignas(64) std::mutex sending_;
  KeptBytes kept_;
  std::uint64_t sent_ = 0;
  std::uint64_t collected_at_ = 0;
  bool sending_frame_ = false;
  std::vector<iovec> unsent_;

  alignas(64) std::mutex receiving_;
  std::uint64_t taken_ = 0;
  std::uint64_t receipted_ = 0;
  bool receiving_frame_ = false;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;

  // Holds a batch of commands, yet is a negligible share of a bulk frame, whose start is copied from it.
  std::array<std::byte, 16 * kKiB> ahead_;
};

}  // namespace dscuda
