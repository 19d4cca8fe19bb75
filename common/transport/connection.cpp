#include "common/transport/connection.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>

namespace dscuda {
namespace {

void set_option(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

}  // namespace

bool await_socket(int socket, short events, Clock::time_point deadline) {
  for (;;) {
    const std::int64_t left = std::max(std::chrono::nanoseconds(deadline - Clock::now()).count(), 0L);
    const timespec timeout{left / 1'000'000'000, left % 1'000'000'000};
    pollfd item{socket, events, 0};
    const int ready = ppoll(&item, 1, &timeout, nullptr);
    if (ready >= 0 || errno != EINTR) return ready != 0;
  }
}

void keep_alive(int socket, std::chrono::seconds limit) {
  const int seconds = static_cast<int>(limit.count());
  const int step = std::max(1, seconds / 12);
  const int probes = std::max(1, seconds / step - 2);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, std::max(1, seconds - probes * step));
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, step);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, probes);
}

bool peer_is_silent(int socket, std::chrono::seconds limit) {
  constexpr int kAttempts = 3;
  tcp_info info{};
  socklen_t size = sizeof info;
  return getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
         (info.tcpi_retransmits >= kAttempts || info.tcpi_probes >= kAttempts) &&
         std::chrono::milliseconds(info.tcpi_last_ack_recv) >= limit;
}

void send_without_delay(int socket) { set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1); }

void reset_on_close(int socket, bool resets) {
  const linger setting{resets ? 1 : 0, 0};
  setsockopt(socket, SOL_SOCKET, SO_LINGER, &setting, sizeof setting);
}

Connection::Connection(const Address& address, Clock::time_point deadline)
    : socket_(std::make_unique<PrivateSocket>(address.family())), port_(address.port()), deadline_(deadline) {
  send_without_delay(fd());
  if (::connect(fd(), address.get(), address.size()) == 0) return;
  if (errno != EINPROGRESS && errno != EINTR) fail(errno);
  await(POLLOUT);
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(fd(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) fail(error);

  // The default port lies among the ephemeral ones, and TCP lets a socket connect to itself.
  const auto local = Address::local_end(fd());
  if (local && local->port() == port_ && local->host() == address.host()) fail(ECONNREFUSED);
}

void Connection::write(Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes = bytes.subspan(count);
    } else if (errno == EAGAIN || errno == EINTR) {
      await(POLLOUT);
    } else {
      fail(errno);
    }
  }
}

void Connection::read(MutableBytes into) {
  while (!into.empty()) {
    await(POLLIN);
    const ssize_t count = ::recv(fd(), into.data(), into.size(), 0);
    if (count == 0) fail(ECONNRESET);
    if (count < 0 && errno != EAGAIN && errno != EINTR) fail(errno);
    if (count > 0) into = into.subspan(count);
  }
}

void Connection::await(short events) {
  if (!await_socket(fd(), events, deadline_)) {
    throw Error(ErrorKind::disconnected, fmt::format("no answer on port {}", port_));
  }
}

void Connection::fail(int error) const {
  std::string cause = std::strerror(error);
  cause[0] = static_cast<char>(std::tolower(static_cast<unsigned char>(cause[0])));
  cause = fmt::format("{} on port {}", cause, port_);
  if (error == ECONNREFUSED) throw ConnectionRefused(ErrorKind::disconnected, cause);
  throw Error(ErrorKind::disconnected, cause);
}

}  // namespace dscuda
