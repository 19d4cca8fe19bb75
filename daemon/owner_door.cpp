#include "daemon/owner_door.h"

#include "common/control/owner_socket.h"
#include "common/schema/control.capnp.h"
#include "daemon/log.h"
#include "daemon/system_error.h"

namespace dscuda::daemon {
namespace {

constexpr std::size_t kMaxCalls = 64;
constexpr std::chrono::seconds kCallLimit{10};

}  // namespace

OwnerDoor::OwnerDoor(const Address& tcp_address)
    : listener_(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) {
  const OwnerSocketName name(tcp_address.host(), tcp_address.port());
  if (!listener_ || ::bind(listener_.get(), name.get(), name.size()) != 0 ||
      ::listen(listener_.get(), SOMAXCONN) != 0) {
    throw_system_error("open the owner's socket", "See who holds it with: ss -xlp | grep dscudad");
  }
}

void OwnerDoor::Call::read() {
  std::byte chunk[4 * kKiB];
  const ssize_t count = ::recv(socket.get(), chunk, sizeof chunk, 0);
  if (count < 0 && errno == EAGAIN) return;
  if (count < 0 || bytes.size() + count > control::MAX_REQUEST_BYTES || (count == 0 && bytes.empty()))
    return socket.reset();
  bytes.insert(bytes.end(), chunk, chunk + count);
  if (count == 0) stage = Stage::asked;
}

void OwnerDoor::Call::write() {
  const ssize_t count = ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (count < 0 && errno == EAGAIN) return;
  if (count < 0 || static_cast<std::size_t>(count) == bytes.size()) return socket.reset();
  bytes.erase(bytes.begin(), bytes.begin() + count);
}

std::optional<Envelope> OwnerDoor::receive() {
  for (auto& [route, call] : calls_) {
    if (call.stage != Call::Stage::asked) continue;
    call.stage = Call::Stage::waiting;
    return Envelope{route, {}, std::move(call.bytes)};
  }
  return std::nullopt;
}

void OwnerDoor::reply(const std::string& route, std::vector<std::byte> body) {
  const auto entry = calls_.find(route);
  if (entry == calls_.end()) return;
  Call& call = entry->second;
  call.stage = Call::Stage::reading;
  call.bytes = std::move(body);
  call.write();
}

void OwnerDoor::accept_call() {
  UniqueFd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) {
    if (errno != EAGAIN) accept_after_ = Clock::now() + std::chrono::milliseconds(100);
    return;
  }
  const auto user = unix_peer_user(socket.get());
  if (user != geteuid() && user != 0U)
    return log_refusal("refused a caller on the owner's socket, which serves this daemon's user and root");
  calls_.emplace(std::to_string(++call_count_), Call{std::move(socket), Clock::now() + kCallLimit});
}

void OwnerDoor::prepare(Poller& poller) {
  const Clock::time_point now = Clock::now();
  std::erase_if(calls_,
                [&](const auto& entry) { return !entry.second.socket || now >= entry.second.deadline; });
  for (auto& entry : calls_) {
    Call& call = entry.second;
    poller.wake_at(call.deadline);
    if (call.stage == Call::Stage::asking) poller.watch(call.socket.get(), POLLIN, [&] { call.read(); });
    if (call.stage == Call::Stage::reading) poller.watch(call.socket.get(), POLLOUT, [&] { call.write(); });
  }
  if (now < accept_after_) {
    poller.wake_at(accept_after_);
  } else if (calls_.size() < kMaxCalls) {
    poller.watch(listener_.get(), POLLIN, [this] { accept_call(); });
  }
}

}  // namespace dscuda::daemon
