// How a ByteStream breaks, is mended and ends.
#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>

#include <cerrno>
#include <cstring>

#include "common/base/error.h"
#include "common/transport/byte_stream.h"

namespace dscuda {
namespace {

constexpr std::string_view kClosed = "the peer closed the connection";

void configure(int socket, std::chrono::seconds silence_limit) {
  // A blocking socket lets a transfer sleep in the call that moves its bytes, with no poll before it. It
  // wakes this often to see whether its peer's machine still answers.
  constexpr timeval kWakeInterval{1, 0};
  fcntl(socket, F_SETFL, fcntl(socket, F_GETFL) & ~O_NONBLOCK);
  setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &kWakeInterval, sizeof kWakeInterval);
  setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &kWakeInterval, sizeof kWakeInterval);
  send_without_delay(socket);
  keep_alive(socket, silence_limit);
  reset_on_close(socket, false);
}

}  // namespace

int ByteStream::fd() {
  if (inherited()) return -1;
  const Lock lock(mutex_);
  polled_ = socket_;
  return polled_->get();
}

std::string ByteStream::cause() {
  if (inherited()) return "the connection belongs to the process that forked this one";
  const Lock lock(mutex_);
  return cause_;
}

void ByteStream::throw_failure() { throw Error(ErrorKind::disconnected, cause()); }

// The first cause is the one that every thread reports.
void ByteStream::mark_failed(std::string_view why) {
  if (inherited()) return;
  const Lock lock(mutex_);
  if (failed()) return;
  cause_ = why;
  stage_ = Stage::failed;
  if (socket_) ::shutdown(socket_->get(), SHUT_RDWR);
  stage_changed_.notify_all();
}

void ByteStream::fail(std::string_view why) {
  mark_failed(why);
  throw_failure();
}

void ByteStream::stop_resuming() {
  Lock lock(mutex_);
  peer_is_leaving_ = true;
  if (whole()) return;
  lock.unlock();
  mark_failed(kClosed);
}

void ByteStream::lose_connection(int error) {
  Lock lock(mutex_);
  if (!whole()) return;
  const std::string_view why = error == 0 ? kClosed : std::strerror(error);
  const bool peer_is_gone = policy_.vital && (error == ETIMEDOUT || (error == 0 && direct_));
  if (resumable() && !peer_is_leaving_ && !peer_is_gone) return break_off(std::move(lock), why);
  lock.unlock();
  mark_failed(why);
}

// Wakes the threads that are using the connection, which then let go of it.
void ByteStream::break_off(Lock lock, std::string_view why) {
  if (stage_ == Stage::broken || failed()) return;
  const bool was_whole = whole();
  stage_ = Stage::broken;
  reset_on_close(socket_->get(), true);
  ::shutdown(socket_->get(), policy_.vital ? SHUT_RD : SHUT_RDWR);
  if (!was_whole) return;
  since_ = Clock::now();
  cause_ = why;
  lock.unlock();
  if (policy_.on_break) policy_.on_break(shared_from_this());
}

void ByteStream::break_if_dead() {
  Lock lock(mutex_);
  if (!whole() || policy_.vital || peer_is_leaving_) return;
  if (await_socket(socket_->get(), POLLRDHUP, {})) return break_off(std::move(lock), kClosed);
  if (peer_is_silent(socket_->get(), policy_.silence_limit))
    break_off(std::move(lock), std::strerror(ETIMEDOUT));
}

void ByteStream::break_if_older(Clock::duration age) {
  Lock lock(mutex_);
  if (whole() && Clock::now() - since_ >= age) break_off(std::move(lock), "the connection went silent");
}

void ByteStream::await_mending(Clock::time_point deadline) {
  Lock lock(mutex_);
  while (!whole() && !failed() && Clock::now() < deadline) {
    const auto limit = policy_.mending_limit ? since_ + *policy_.mending_limit : Clock::time_point::max();
    if (Clock::now() >= limit) {
      const std::string why = cause_;
      lock.unlock();
      return mark_failed(fmt::format("the peer did not come back within {} seconds ({})",
                                     policy_.mending_limit->count(), why));
    }
    stage_changed_.wait_until(lock, std::min(deadline, limit));
  }
}

void ByteStream::await_connection() {
  await_mending(Clock::time_point::max());
  if (failed()) throw_failure();
}

void ByteStream::wait_until_whole(Lock& side) {
  while (!whole()) {
    side.unlock();
    await_connection();
    side.lock();
  }
}

void ByteStream::start(Socket socket, bool direct) {
  attach(std::move(socket), direct);
  const Lock lock(mutex_);
  if (failed()) return;
  stage_ = Stage::whole;
  since_ = Clock::now();
  stage_changed_.notify_all();
}

void ByteStream::attach(Socket socket, bool direct) {
  configure(socket->get(), policy_.silence_limit);
  break_off(Lock(mutex_), "the peer opened the lane again");
  const std::scoped_lock sides(sending_, receiving_);
  const Lock lock(mutex_);
  if (failed()) return;
  socket_ = std::move(socket);
  direct_ = direct;
  stage_ = Stage::joining;

  // What was read ahead has signals in it, so it is simpler to have it sent again than to count it.
  begin_ = end_ = 0;
  receipted_ = taken_before_ = taken_;
}

std::optional<std::uint64_t> ByteStream::trade_counts(Clock::time_point deadline) {
  const int socket = socket_->get();
  if (::send(socket, &taken_before_, sizeof taken_before_, MSG_NOSIGNAL) != sizeof taken_before_) return {};
  std::uint64_t theirs = 0;
  for (MutableBytes rest = std::as_writable_bytes(std::span(&theirs, 1)); !rest.empty();) {
    if (!await_socket(socket, POLLIN, deadline)) return {};
    const ssize_t count = ::recv(socket, rest.data(), rest.size(), MSG_DONTWAIT);
    if (count <= 0) return {};
    rest = rest.subspan(count);
  }
  return theirs;
}

bool ByteStream::join(const Socket& socket, Clock::time_point deadline) {
  const Lock sending(sending_);
  if (socket != socket_) return false;
  const std::optional<std::uint64_t> received = trade_counts(deadline);
  if (!received) {
    break_off(Lock(mutex_), {});
    return false;
  }
  if (*received > kept_.end()) {
    mark_failed("the peer claims bytes that were never sent");
  } else if (*received < kept_.begin()) {
    mark_failed(fmt::format("the connection broke with {} bytes on their way, and only the last {} are kept",
                            kept_.end() - *received, kept_.end() - kept_.begin()));
  }
  {
    const Lock lock(mutex_);
    if (stage_ != Stage::joining) return false;
    confirmed_ = collected_at_ = sent_ = *received;
    stage_ = Stage::whole;
    since_ = Clock::now();
    stage_changed_.notify_all();
  }
  write_kept();
  return true;
}

}  // namespace dscuda
