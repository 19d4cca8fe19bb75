#include "daemon/front_door.h"

#include <fmt/core.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "common/control/probe.h"
#include "common/schema/control.capnp.h"
#include "common/transport/local_sockets.h"
#include "daemon/log.h"

namespace dscuda::daemon {
namespace {

constexpr std::size_t kMaxVisitors = 256;
constexpr unsigned kAcceptsPerTurn = 16;
constexpr std::size_t kMaxRelayedBytes = 64 * kKiB;  // Toward the daemon, on one connection.
constexpr std::chrono::seconds kOpeningLimit{5};
constexpr std::chrono::seconds kRelayLimit{control::MAX_WAIT_SECONDS + 10};
constexpr std::byte kZmtpFirstByte{0xff};

// Everything a visitor sends before the door is done with it. A probe stops after the magic.
struct Opening {
  LaneHello hello;
  Key proof;
};

bool would_block() { return errno == EAGAIN || errno == EINTR; }

// For the few bytes that an empty socket buffer always takes.
bool say(int socket, Bytes bytes) {
  return ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL) == static_cast<ssize_t>(bytes.size());
}

// One direction of a relay. It reads only when it holds nothing, which passes back-pressure on.
struct Flow {
  std::vector<std::byte> held;
  std::size_t allowance = SIZE_MAX;

  // False when the relay is over.
  bool advance(int from, int to) {
    if (held.empty()) {
      std::byte chunk[16 * kKiB];
      const ssize_t count = ::recv(from, chunk, sizeof chunk, 0);
      if (count < 0) return would_block();
      if (count == 0 || static_cast<std::size_t>(count) > allowance) return false;
      allowance -= count;
      held.assign(chunk, chunk + count);
    }
    const ssize_t count = ::send(to, held.data(), held.size(), MSG_NOSIGNAL);
    if (count < 0) return would_block();
    held.erase(held.begin(), held.begin() + count);
    return true;
  }
};

}  // namespace

struct FrontDoor::Visitor {
  UniqueFd socket;  // Closed when the visit is over.
  std::string host;
  Clock::time_point deadline;

  Opening opening{};
  std::size_t received = 0;
  Key challenge{};
  bool greeted = false;

  UniqueFd control;
  Flow inward;
  Flow outward;

  void watch_flow(Poller& poller, Flow& flow, int from, int to) {
    poller.watch(flow.held.empty() ? from : to, flow.held.empty() ? POLLIN : POLLOUT,
                 [this, &flow, from, to] {
                   if (socket && !flow.advance(from, to)) socket.reset();
                 });
  }
};

FrontDoor::FrontDoor(UniqueFd listener, std::string control_path, const Trust& trust, JobTable& jobs)
    : listener_(std::move(listener)), control_path_(std::move(control_path)), trust_(trust), jobs_(jobs) {}

FrontDoor::~FrontDoor() = default;

void FrontDoor::prepare(Poller& poller) {
  const Clock::time_point now = Clock::now();
  visitors_.remove_if([&](const Visitor& visitor) { return !visitor.socket || now >= visitor.deadline; });
  while (visitors_.size() > kMaxVisitors) make_room();

  for (Visitor& visitor : visitors_) {
    poller.wake_at(visitor.deadline);
    if (visitor.control) {
      visitor.watch_flow(poller, visitor.inward, visitor.socket.get(), visitor.control.get());
      visitor.watch_flow(poller, visitor.outward, visitor.control.get(), visitor.socket.get());
    } else {
      poller.watch(visitor.socket.get(), POLLIN, [&] { read_opening(visitor); });
    }
  }
  if (now < accept_after_) {
    poller.wake_at(accept_after_);
  } else {
    poller.watch(listener_.get(), POLLIN, [this] { accept_visitors(); });
  }
}

void FrontDoor::accept_visitors() {
  for (unsigned i = 0; i < kAcceptsPerTurn; ++i) {
    UniqueFd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      if (would_block() || errno == ECONNABORTED) return;
      log_refusal(fmt::format("cannot accept a connection ({})", std::strerror(errno)));
      accept_after_ = Clock::now() + std::chrono::milliseconds(100);
      return;
    }
    const auto peer = Address::remote_end(socket.get());
    if (!peer) continue;
    send_without_delay(socket.get());
    visitors_.push_back({std::move(socket), peer->host(), Clock::now() + kOpeningLimit});
  }
}

void FrontDoor::make_room() {
  // The oldest of the largest group that share an address and a stage.
  std::map<std::pair<std::string_view, bool>, unsigned> sizes;
  const auto group = [&](const Visitor& visitor) -> unsigned& {
    return sizes[{visitor.host, static_cast<bool>(visitor.control)}];
  };
  for (const Visitor& visitor : visitors_) ++group(visitor);
  const auto victim =
      std::max_element(visitors_.begin(), visitors_.end(),
                       [&](const Visitor& a, const Visitor& b) { return group(a) < group(b); });
  log_refusal(
      fmt::format("over {} connections are opening; dropped one from {}", kMaxVisitors, victim->host));
  visitors_.erase(victim);
}

void FrontDoor::read_opening(Visitor& visitor) {
  // Never past the current step, so that what follows an opening stays in the socket.
  const std::size_t goal = visitor.received < sizeof(Magic)       ? sizeof(Magic)
                           : visitor.received < sizeof(LaneHello) ? sizeof(LaneHello)
                                                                  : sizeof(Opening);
  auto* bytes = reinterpret_cast<std::byte*>(&visitor.opening);
  const ssize_t count = ::recv(visitor.socket.get(), bytes + visitor.received, goal - visitor.received, 0);
  if (count < 0 && would_block()) return;
  if (count <= 0 || visitor.greeted) return visitor.socket.reset();
  visitor.received += count;

  if (bytes[0] == kZmtpFirstByte) return start_relay(visitor);
  if (visitor.received < goal) return;
  if (visitor.opening.hello.magic == kProbeMagic) return greet(visitor);
  if (visitor.opening.hello.magic != kLaneMagic) {
    log_refusal(fmt::format("dropped a connection from {}, which is not a DS-CUDA client", visitor.host));
    return visitor.socket.reset();
  }
  if (goal == sizeof(Opening)) return admit_lane(visitor);
  if (goal == sizeof(LaneHello)) {
    visitor.challenge = random_key();
    if (!say(visitor.socket.get(), visitor.challenge)) visitor.socket.reset();
  }
}

bool FrontDoor::may_ask(const Visitor& visitor) const {
  if (trust_.has_credentials()) return true;
  const auto user = loopback_peer_user(visitor.socket.get());
  if (user == geteuid()) return true;
  log_refusal(fmt::format("refused {}: without credentials, only this daemon's own user is served",
                          user ? fmt::format("Unix user {}", *user) : "an unknown Unix user"));
  return false;
}

void FrontDoor::greet(Visitor& visitor) {
  const Access access = trust_.has_credentials() ? Access::curve
                        : may_ask(visitor)       ? Access::open
                                                 : Access::owner_only;
  say(visitor.socket.get(),
      bytes_of(Greeting{.protocol_version = control::PROTOCOL_VERSION, .access = access}));

  // The client closes first: it may want to ask the kernel who is at this end.
  visitor.greeted = true;
}

void FrontDoor::start_relay(Visitor& visitor) {
  if (!may_ask(visitor)) return visitor.socket.reset();
  sockaddr_un address{AF_UNIX};
  control_path_.copy(address.sun_path, sizeof address.sun_path - 1);
  visitor.control.reset(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!visitor.control ||
      ::connect(visitor.control.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    log_refusal(
        fmt::format("cannot reach the control socket in the state directory ({})", std::strerror(errno)));
    return visitor.socket.reset();
  }
  const Bytes first = bytes_of(visitor.opening).first(visitor.received);
  visitor.inward = {{first.begin(), first.end()}, kMaxRelayedBytes};
  visitor.deadline = Clock::now() + kRelayLimit;
}

void FrontDoor::admit_lane(Visitor& visitor) {
  UniqueFd socket = std::move(visitor.socket);
  const LaneHello& hello = visitor.opening.hello;
  if (Job* job = jobs_.find(hello)) {
    const LaneSecrets secrets(hello.index == kPeerLane ? peer_ticket(job->ticket) : job->ticket, hello,
                              visitor.challenge);
    if (same_key(visitor.opening.proof, secrets.client_proof)) {
      if (say(socket.get(),
              hello.came_directly(socket.get()) ? secrets.direct_daemon_proof : secrets.daemon_proof))
        jobs_.hand_over(*job, hello, secrets.keys, std::move(socket));
      return;
    }
  }
  log_refusal(fmt::format("refused a lane from {}: no job is waiting for it", visitor.host));
  say(socket.get(), Key{});
}

}  // namespace dscuda::daemon
