#include "common/transport/byte_stream.h"

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace dscuda {
namespace {

using std::chrono::nanoseconds;

constexpr unsigned char kFarewell = 1;
constexpr std::size_t kReceiptUnit = 128 * kKiB;
constexpr std::size_t kMaxReceiptUnits = 127;
constexpr std::size_t kReceiptInterval = 2 * kReceiptUnit;
constexpr std::size_t kBytesPerCall = 8 * kMiB;  // Receipts are collected between calls.

constexpr std::chrono::seconds kSilenceCheckInterval{1};
constexpr std::chrono::milliseconds kPauseWhileBroken{2};

bool would_block(int error) { return error == EAGAIN || error == EINTR; }

void drop_front(std::span<iovec>& parts, std::size_t count) {
  while (!parts.empty() && count >= parts[0].iov_len) {
    count -= parts[0].iov_len;
    parts = parts.subspan(1);
  }
  if (!parts.empty())
    parts[0] = {static_cast<std::byte*>(parts[0].iov_base) + count, parts[0].iov_len - count};
}

std::span<iovec> for_one_call(std::span<iovec> parts) {
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < parts.size() && bytes < kBytesPerCall;) bytes += parts[count++].iov_len;
  return parts.first(count);
}

}  // namespace

// Chooses between polling and sleeping for one wait. The clock is read only once the socket stalls.
class ByteStream::Spin {
 public:
  explicit Spin(const ByteStream& stream) : budget_(stream.spin_.load(std::memory_order_relaxed)) {}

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

ByteStream::Lock ByteStream::enter(std::mutex& side) {
  if (inherited() || failed()) throw_failure();
  return Lock(side);
}

void ByteStream::handle_error(int error, Spin& wait, std::string_view bad_pointer) {
  if (error == EAGAIN && wait.flags() != 0) {
    wait.stalled();
  } else if (would_block(error)) {
    if (peer_is_silent(socket_->get(), policy_.silence_limit)) lose_connection(ETIMEDOUT);
  } else if (error == EFAULT) {
    mark_failed(bad_pointer);
  } else {
    lose_connection(error);
  }
}

std::size_t ByteStream::write_once(std::span<iovec> parts, Spin& wait) {
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const ssize_t count = ::sendmsg(socket_->get(), &message, MSG_NOSIGNAL | wait.flags());
  if (count < 0) {
    handle_error(errno, wait, "bad host pointer: the memory to be sent is not readable");
    return 0;
  }
  wait = Spin(*this);
  sent_ += count;
  return count;
}

void ByteStream::write(std::span<const iovec> parts) {
  Lock lock = enter(sending_);
  const std::uint64_t start = kept_.end();
  unsent_.assign(parts.begin(), parts.end());
  sending_frame_ = true;
  Spin wait(*this);
  for (std::span rest(unsent_); !rest.empty();) {
    wait_until_whole(lock);
    while (!rest.empty() && whole()) {
      drop_front(rest, write_once(for_one_call(rest), wait));
      collect_receipts();
    }
    if (failed() && !rest.empty()) throw_failure();
    keep_tail(parts, start);
  }
  sending_frame_ = false;
}

void ByteStream::keep_tail(std::span<const iovec> parts, std::uint64_t start) {
  make_room();
  for (const iovec& part : parts) {
    const std::uint64_t stop = std::min(start + part.iov_len, sent_);
    if (stop > kept_.end()) {
      kept_.append(
          {static_cast<const std::byte*>(part.iov_base) + (kept_.end() - start), stop - kept_.end()});
    }
    start += part.iov_len;
  }
}

void ByteStream::make_room() {
  const std::uint64_t oldest = sent_ - std::min(sent_, resumable() ? policy_.max_kept_bytes : 0);
  kept_.drop_before(std::clamp<std::uint64_t>(confirmed_, oldest, sent_));
}

void ByteStream::write_kept() {
  for (Spin wait(*this); sent_ < kept_.end() && whole();) {
    const Bytes piece = kept_.from(sent_);
    iovec part{const_cast<std::byte*>(piece.data()), piece.size()};
    write_once({&part, 1}, wait);
  }
}

void ByteStream::flush(Lock& lock) {
  while (sent_ < kept_.end()) {
    wait_until_whole(lock);
    write_kept();
  }
  collect_receipts();
}

// Nobody may be reading. This takes no byte of a frame from the socket, where a poll would miss it.
void ByteStream::collect_receipts() {
  if (!resumable() || sent_ < collected_at_ + kReceiptInterval) return;
  collected_at_ = sent_;
  const Lock lock(receiving_, std::try_to_lock);
  if (!lock || !whole() || receiving_frame_ || has_frame_bytes(1)) return;
  std::array<std::byte, 512> bytes;
  const ssize_t count = ::recv(socket_->get(), bytes.data(), bytes.size(), MSG_PEEK | MSG_DONTWAIT);
  if (count < 0 && !would_block(errno)) lose_connection(errno);
  if (count <= 0) return;
  const auto signals = static_cast<ssize_t>(take_signals(std::span(bytes).first(count)));
  if (signals > 0 && ::recv(socket_->get(), bytes.data(), signals, MSG_DONTWAIT) != signals)
    lose_connection(ECONNRESET);
}

// Gives the number of bytes before the next frame.
std::size_t ByteStream::take_signals(Bytes bytes) {
  std::size_t count = 0;
  for (; count < bytes.size(); ++count) {
    const auto signal = std::to_integer<unsigned>(bytes[count]);
    if (signal % 2 == 0) break;
    if (signal == kFarewell) peer_is_leaving_ = true;
    confirmed_ += signal / 2 * kReceiptUnit;
  }
  return count;
}

// Never waits: a signal is left out rather than put inside a frame or behind a full socket.
bool ByteStream::send_signal(unsigned char signal) {
  const Lock lock(sending_, std::try_to_lock);
  if (!lock || !whole() || sending_frame_ || sent_ < kept_.end()) return false;
  if (::send(socket_->get(), &signal, 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1) return true;

  // A reset leaves what has arrived readable, and the reader then finds the end. But it would take that for
  // a close.
  if (policy_.vital && !would_block(errno)) lose_connection(errno);
  return false;
}

void ByteStream::send_receipt() {
  if (!resumable() || taken_ - receipted_ < kReceiptInterval) return;
  const std::size_t units = std::min((taken_ - receipted_) / kReceiptUnit, kMaxReceiptUnits);
  if (send_signal(2 * units + 1)) receipted_ += units * kReceiptUnit;
}

void ByteStream::say_farewell() {
  if (resumable() && !inherited()) send_signal(kFarewell);
}

// Between frames.
bool ByteStream::has_frame_bytes(std::size_t count) {
  if (resumable()) begin_ += take_signals(std::span(ahead_).subspan(begin_, buffered()));
  return buffered() >= count;
}

// One system call, which fills `direct` first and the read-ahead buffer after it.
ssize_t ByteStream::read_once(MutableBytes direct, int flags) {
  std::memmove(ahead_.data(), ahead_.data() + begin_, buffered());
  end_ -= std::exchange(begin_, 0);
  iovec targets[] = {{direct.data(), direct.size()}, {ahead_.data() + end_, ahead_.size() - end_}};
  msghdr message{.msg_iov = targets, .msg_iovlen = 2};
  const ssize_t count = direct.empty()
                            ? ::recv(socket_->get(), targets[1].iov_base, targets[1].iov_len, flags)
                            : ::recvmsg(socket_->get(), &message, flags);
  if (count > static_cast<ssize_t>(direct.size())) end_ += count - direct.size();
  return count;
}

// Waits for at least one byte, and gives the number that went to `direct`.
std::size_t ByteStream::read_some(Lock& lock, MutableBytes direct) {
  for (Spin wait(*this);;) {
    wait_until_whole(lock);
    const ssize_t count = read_once(direct, wait.flags());
    if (count > 0) return std::min<std::size_t>(count, direct.size());
    if (count == 0) {
      lose_connection(0);
    } else {
      handle_error(errno, wait, "bad host pointer: the memory to be received into is not writable");
    }
  }
}

bool ByteStream::try_read() {
  const ssize_t count = read_once({}, MSG_DONTWAIT);
  if (count == 0 || (count < 0 && !would_block(errno))) lose_connection(count == 0 ? 0 : errno);
  return has_frame_bytes(1) || failed();
}

bool ByteStream::readable(nanoseconds timeout) {
  if (inherited() || failed()) return true;
  Lock lock(receiving_);
  if (has_frame_bytes(1)) return true;
  if (timeout.count() <= 0 && whole()) return try_read();

  // A broken stream's socket is always ready, so without the pause a caller that polls it would spin.
  if (timeout.count() <= 0) timeout = kPauseWhileBroken;
  const Clock::time_point start = Clock::now();
  const Clock::time_point deadline = start + std::min(timeout, Clock::time_point::max() - start);
  for (Clock::time_point now = start; now < deadline && !failed(); now = Clock::now()) {
    if (!whole()) {
      lock.unlock();
      await_mending(deadline);
      lock.lock();
    } else if (await_socket(socket_->get(), POLLIN, std::min(deadline, now + kSilenceCheckInterval))) {
      if (try_read()) return true;
    } else if (peer_is_silent(socket_->get(), policy_.silence_limit)) {
      lose_connection(ETIMEDOUT);
    }
  }
  return failed();
}

void ByteStream::peek(MutableBytes header) {
  Lock lock = enter(receiving_);
  while (!has_frame_bytes(header.size())) read_some(lock, {});
  std::memcpy(header.data(), ahead_.data() + begin_, header.size());
}

void ByteStream::read(MutableBytes header, MutableBytes payload) {
  Lock lock = enter(receiving_);
  while (!has_frame_bytes(header.size())) read_some(lock, {});
  std::memcpy(header.data(), ahead_.data() + begin_, header.size());
  begin_ += header.size();

  std::size_t count = std::min(buffered(), payload.size());
  std::copy_n(ahead_.data() + begin_, count, payload.data());
  begin_ += count;
  taken_ += header.size();
  receiving_frame_ = true;
  for (;; count = read_some(lock, payload)) {
    taken_ += count;
    send_receipt();
    payload = payload.subspan(count);
    if (payload.empty()) break;
  }
  receiving_frame_ = false;
}

}  // namespace dscuda
