// Frames between a job's client and its server, on one TCP connection at a time.
#pragma once

#include <chrono>
#include <memory>

#include "common/base/bytes.h"

namespace dscuda {

// One thread may send while another receives. Every failure is an Error of kind `disconnected`,
// after which the lane is useless. No call raises SIGPIPE, and signals do not interrupt one.
// On a resumable lane (tether.h), a broken connection only delays the calls.
class Lane {
 public:
  static constexpr std::size_t kMaxFrameBytes = 4 * kMiB;

  struct State;
  explicit Lane(std::shared_ptr<State> state);
  Lane(Lane&&) noexcept;
  Lane& operator=(Lane&&) noexcept;
  ~Lane();

  // Sends each element as one frame. Small ones share a system call.
  void send(std::span<const Bytes> frames);
  void send(Bytes frame) { send(std::span(&frame, 1)); }

  // Whether a frame has begun to arrive, or the lane has failed. A zero timeout costs at most one
  // system call, and a small frame that it finds is then received without another. While the
  // connection is broken, any timeout is at least a moment.
  bool readable(std::chrono::nanoseconds timeout);

  // Waits for the next frame and gives its size, which stays the same until `receive`.
  std::size_t next_size();

  // Takes the next frame, which must be exactly as large as `into`.
  void receive(MutableBytes into);

  // How long a transfer that has begun polls the socket before it sleeps. Zero at first.
  void set_spin(std::chrono::nanoseconds spin);

  // For when the peer is known to have left: what has arrived can be read, but a break is not waited out.
  void stop_resuming();

  // Makes the calls of all threads fail, now and later.
  void shut_down();

  // For one thread to poll, asking anew each time. Ask `readable` first: the lane may hold bytes that the
  // socket no longer has.
  int fd() const;

  // Expires with the lane.
  std::weak_ptr<const void> lifetime() const { return state_; }

 private:
  std::shared_ptr<State> state_;
};

// Two ends joined in this process, for tests.
std::pair<Lane, Lane> make_lane_pair(bool encrypted);

}  // namespace dscuda
