#include "common/transport/lane.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/uio.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstring>
#include <mutex>

#include "common/base/error.h"
#include "common/transport/connection.h"
#include "common/transport/lane_handshake.h"

namespace dscuda {
namespace {

using std::chrono::nanoseconds;
using Length = std::uint32_t;

// Holds a batch of commands, yet is a negligible share of a bulk frame, whose start is copied from it.
constexpr std::size_t kReadAheadBytes = 16 * kKiB;
constexpr std::size_t kFramesPerCall = IOV_MAX / 2;
constexpr std::size_t kSealedHeaderBytes = sizeof(Length) + FrameCipher::kTagBytes;
constexpr std::size_t kSealBufferBytes = Lane::kMaxFrameBytes + 64 * kKiB;

// A sleeping transfer wakes this often to see whether its peer's machine still answers.
constexpr timeval kWakeInterval{2, 0};

// Chooses between polling and sleeping for one wait. The clock is read only once the socket stalls.
class Spin {
 public:
  explicit Spin(nanoseconds budget) : budget_(budget) {}

  int flags() const { return budget_.count() > 0 ? MSG_DONTWAIT : 0; }

  void stalled() {
    const Clock::time_point now = Clock::now();
    if (since_ == Clock::time_point()) since_ = now;
    if (now - since_ >= budget_) budget_ = {};
  }

 private:
  nanoseconds budget_;
  Clock::time_point since_;
};

void drop_front(std::span<iovec>& parts, std::size_t count) {
  while (!parts.empty() && count >= parts[0].iov_len) {
    count -= parts[0].iov_len;
    parts = parts.subspan(1);
  }
  if (!parts.empty())
    parts[0] = {static_cast<std::byte*>(parts[0].iov_base) + count, parts[0].iov_len - count};
}

}  // namespace

struct Lane::State {
  std::unique_ptr<PrivateSocket> socket;
  std::chrono::seconds silence_limit{};
  std::atomic<nanoseconds> spin{};
  std::atomic<bool> failed = false;
  std::once_flag first_failure;
  std::string cause;  // Fixed once `failed` is set.

  // The sending thread's.
  std::optional<FrameCipher> sealer;
  std::unique_ptr<std::byte[]> sealed;
  std::array<Length, kFramesPerCall> lengths;
  std::array<iovec, 2 * kFramesPerCall> parts;

  // The receiving thread's.
  std::optional<FrameCipher> opener;
  std::size_t begin = 0;
  std::size_t end = 0;
  std::array<std::byte, kReadAheadBytes> ahead;

  // The first cause is the one that every thread reports.
  void mark_failed(std::string_view why) {
    if (socket->get() < 0) return;
    std::call_once(first_failure, [&] {
      cause = why;
      failed.store(true, std::memory_order_release);
      ::shutdown(socket->get(), SHUT_RDWR);
    });
  }

  bool usable() const { return socket->get() >= 0 && !failed.load(std::memory_order_acquire); }

  [[noreturn]] void throw_failure() const {
    throw Error(ErrorKind::disconnected,
                socket->get() < 0 ? "the connection belongs to the process that forked this one" : cause);
  }

  void check() const {
    if (!usable()) throw_failure();
  }

  [[noreturn]] void fail(std::string_view why) {
    mark_failed(why);
    throw_failure();
  }

  // Returns if the call that set `error` should be repeated.
  void handle_error(int error, Spin& wait, std::string_view bad_pointer) {
    if (error == EAGAIN && wait.flags() != 0) {
      wait.stalled();
    } else if (error == EAGAIN || error == EINTR) {
      if (peer_is_silent(socket->get(), silence_limit)) fail(std::strerror(ETIMEDOUT));
    } else {
      fail(error == EFAULT ? bad_pointer : std::strerror(error));
    }
  }

  void write(std::span<iovec> rest) {
    for (Spin wait(spin.load(std::memory_order_relaxed)); !rest.empty();) {
      const msghdr message{.msg_iov = rest.data(), .msg_iovlen = rest.size()};
      const ssize_t count = ::sendmsg(socket->get(), &message, MSG_NOSIGNAL | wait.flags());
      if (count < 0) {
        handle_error(errno, wait, "bad host pointer: the memory to be sent is not readable");
      } else {
        drop_front(rest, count);
        wait = Spin(spin.load(std::memory_order_relaxed));
      }
    }
  }

  void send_plain(std::span<const Bytes> frames) {
    while (!frames.empty()) {
      const std::size_t count = std::min(frames.size(), kFramesPerCall);
      for (std::size_t i = 0; i < count; ++i) {
        lengths[i] = frames[i].size();
        parts[2 * i] = {&lengths[i], sizeof(Length)};
        parts[2 * i + 1] = {const_cast<std::byte*>(frames[i].data()), frames[i].size()};
      }
      write(std::span(parts).first(2 * count));
      frames = frames.subspan(count);
    }
  }

  void send_sealed(std::span<const Bytes> frames) {
    std::size_t used = 0;
    const auto flush = [&] {
      iovec whole{sealed.get(), std::exchange(used, 0)};
      write({&whole, 1});
    };
    for (const Bytes frame : frames) {
      if (used + kSealedHeaderBytes + frame.size() > kSealBufferBytes) flush();
      std::byte* header = sealed.get() + used;
      const Length length = frame.size();
      std::memcpy(header, &length, sizeof length);
      sealer->seal(frame, header + kSealedHeaderBytes, header + sizeof length);
      used += kSealedHeaderBytes + frame.size();
    }
    if (used > 0) flush();
  }

  std::size_t buffered() const { return end - begin; }
  std::size_t header_bytes() const { return opener ? kSealedHeaderBytes : sizeof(Length); }

  // One system call, which fills `direct` first and the read-ahead buffer after it.
  ssize_t read_once(MutableBytes direct, int flags) {
    std::memmove(ahead.data(), ahead.data() + begin, buffered());
    end -= std::exchange(begin, 0);
    iovec targets[] = {{direct.data(), direct.size()}, {ahead.data() + end, ahead.size() - end}};
    msghdr message{.msg_iov = targets, .msg_iovlen = 2};
    const ssize_t count = direct.empty()
                              ? ::recv(socket->get(), targets[1].iov_base, targets[1].iov_len, flags)
                              : ::recvmsg(socket->get(), &message, flags);
    if (count > static_cast<ssize_t>(direct.size())) end += count - direct.size();
    return count;
  }

  // Waits for at least one byte, and gives the number that went to `direct`.
  std::size_t read_some(MutableBytes direct) {
    for (Spin wait(spin.load(std::memory_order_relaxed));;) {
      const ssize_t count = read_once(direct, wait.flags());
      if (count > 0) return std::min<std::size_t>(count, direct.size());
      if (count == 0) fail("the peer closed the connection");
      handle_error(errno, wait, "bad host pointer: the memory to be received into is not writable");
    }
  }

  // Whether bytes or a failure came. An error shows only once, so it is kept for the next call.
  bool try_read() {
    const ssize_t count = read_once({}, MSG_DONTWAIT);
    if (count >= 0) return true;
    if (errno == EAGAIN || errno == EINTR) return false;
    mark_failed(std::strerror(errno));
    return true;
  }
};

Lane make_lane(std::unique_ptr<PrivateSocket> socket, const LaneKeys& keys, LaneEnd end) {
  const bool client = end == LaneEnd::client;
  auto state = std::make_unique<Lane::State>();
  state->silence_limit = client ? kServerSilenceLimit : kClientSilenceLimit;

  // A blocking socket lets a transfer sleep in the call that moves its bytes, with no poll before it.
  const int fd = socket->get();
  fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK);
  send_without_delay(fd);
  keep_alive(fd, state->silence_limit);
  if (client) {  // The daemon watches on behalf of servers.
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &kWakeInterval, sizeof kWakeInterval);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &kWakeInterval, sizeof kWakeInterval);
  }
  state->socket = std::move(socket);

  if (keys.cipher != Cipher::none) {
    state->sealer.emplace(keys.cipher, client ? keys.to_server : keys.to_client);
    state->opener.emplace(keys.cipher, client ? keys.to_client : keys.to_server);
    state->sealed = std::make_unique_for_overwrite<std::byte[]>(kSealBufferBytes);
  }
  return Lane(std::move(state));
}

Lane::Lane(std::shared_ptr<State> state) : state_(std::move(state)) {}
Lane::Lane(Lane&&) noexcept = default;
Lane& Lane::operator=(Lane&&) noexcept = default;
Lane::~Lane() = default;

void Lane::send(std::span<const Bytes> frames) {
  state_->check();
  for (const Bytes frame : frames) {
    if (frame.size() > kMaxFrameBytes) {
      state_->fail(fmt::format("a frame of {} bytes is over the limit of {}", frame.size(), kMaxFrameBytes));
    }
  }
  if (state_->sealer) {
    state_->send_sealed(frames);
  } else {
    state_->send_plain(frames);
  }
}

bool Lane::readable(nanoseconds timeout) {
  State& state = *state_;
  if (state.buffered() > 0 || !state.usable()) return true;
  if (timeout.count() <= 0) return state.try_read();
  const Clock::time_point start = Clock::now();
  const Clock::time_point deadline = start + std::min(timeout, Clock::time_point::max() - start);
  for (Clock::time_point now = start; now < deadline; now = Clock::now()) {
    const Clock::time_point wake = std::min(deadline, now + std::chrono::seconds(kWakeInterval.tv_sec));
    if (await_socket(fd(), POLLIN, wake) && state.try_read()) return true;
    if (peer_is_silent(fd(), state.silence_limit)) {
      state.mark_failed(std::strerror(ETIMEDOUT));
      return true;
    }
  }
  return false;
}

std::size_t Lane::next_size() {
  State& state = *state_;
  state.check();
  while (state.buffered() < state.header_bytes()) state.read_some({});
  Length length = 0;
  std::memcpy(&length, state.ahead.data() + state.begin, sizeof length);
  if (length > kMaxFrameBytes) {
    state.fail(
        fmt::format("the peer sent a frame of {} bytes, over the limit of {}", length, kMaxFrameBytes));
  }
  return length;
}

void Lane::receive(MutableBytes into) {
  State& state = *state_;
  if (const std::size_t size = next_size(); size != into.size()) {
    state.fail(fmt::format("the peer sent a frame of {} bytes where {} were due", size, into.size()));
  }
  std::array<std::byte, FrameCipher::kTagBytes> tag;
  if (state.opener) std::memcpy(tag.data(), state.ahead.data() + state.begin + sizeof(Length), tag.size());
  state.begin += state.header_bytes();

  std::size_t filled = std::min(state.buffered(), into.size());
  std::copy_n(state.ahead.data() + state.begin, filled, into.data());
  state.begin += filled;
  while (filled < into.size()) filled += state.read_some(into.subspan(filled));

  if (state.opener && !state.opener->open(into, into.data(), tag.data())) {
    state.fail("a frame failed authentication: it was damaged or altered in transit");
  }
}

void Lane::set_spin(nanoseconds spin) { state_->spin.store(spin, std::memory_order_relaxed); }

void Lane::shut_down() { state_->mark_failed("the connection was shut down"); }

int Lane::fd() const { return state_->socket->get(); }

}  // namespace dscuda
