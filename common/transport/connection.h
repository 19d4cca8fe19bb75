// A client's TCP connection while it is being set up, when every step has a deadline. Failures are
// Errors of kind `disconnected` whose message is only the cause.
#pragma once

#include <chrono>
#include <memory>

#include "common/base/error.h"
#include "common/transport/address.h"
#include "common/transport/private_socket.h"

namespace dscuda {

using Clock = std::chrono::steady_clock;

// Whether one of poll's `events`, or a failure, came in time. Signals do not cut the wait short.
bool await_socket(int socket, short events, Clock::time_point deadline);

// Lets the kernel fail an idle connection whose peer's machine has been silent for about `limit`.
// A stopped process is not silent: its kernel still answers.
void keep_alive(int socket, std::chrono::seconds limit);

// Keepalive pauses while data is in flight, and TCP_USER_TIMEOUT would also drop a live peer that is
// not reading. This tells whether retransmissions or window probes have gone unanswered for `limit`.
bool peer_is_silent(int socket, std::chrono::seconds limit);

void send_without_delay(int socket);

// Whether closing drops what is unsent and resets the connection.
void reset_on_close(int socket, bool resets);

// Nothing listens on the port.
struct ConnectionRefused : Error {
  using Error::Error;
};

class Connection {
 public:
  Connection(const Address& address, Clock::time_point deadline);

  void set_deadline(Clock::time_point deadline) { deadline_ = deadline; }
  void write(Bytes bytes);
  void read(MutableBytes into);

  template <class T>
  T read() {
    T value;
    read(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  int fd() const { return socket_->get(); }
  std::unique_ptr<PrivateSocket> release() { return std::move(socket_); }

 private:
  void await(short events);
  [[noreturn]] void fail(int error) const;

  std::unique_ptr<PrivateSocket> socket_;
  std::uint16_t port_;
  Clock::time_point deadline_;
};

}  // namespace dscuda
