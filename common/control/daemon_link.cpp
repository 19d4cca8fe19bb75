#include "common/control/daemon_link.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>

#include <condition_variable>
#include <map>
#include <mutex>

#include "common/base/error.h"
#include "common/control/message.h"
#include "common/control/packet.h"
#include "common/transport/connection.h"
#include "common/transport/lane_handshake.h"

namespace dscuda {
namespace {

constexpr std::chrono::seconds kLaneWait{10};

[[noreturn]] void throw_daemon_gone() { throw Error(ErrorKind::disconnected, "dscudad has gone"); }

template <class Fill>
void report(int socket, Fill fill) {
  capnp::MallocMessageBuilder message;
  auto root = message.initRoot<control::ServerReport>();
  root.setVersion(control::PROTOCOL_VERSION);
  fill(root);
  if (!send_packet(socket, serialize(message))) throw_daemon_gone();
}

Lane lane_from(Packet packet, control::ServerOrder::Lane::Reader order) {
  const LaneKeys keys{static_cast<Cipher>(order.getCipher()), key_of(order.getKeyToServer()),
                      key_of(order.getKeyToClient())};
  return make_lane(std::make_unique<PrivateSocket>(std::move(packet.attachment)), keys, LaneEnd::server);
}

}  // namespace

struct DaemonLink::State {
  UniqueFd socket;
  UniqueFd module_cache;

  // Of the threads that want a lane, one at a time watches the socket for all.
  std::mutex mutex;
  std::condition_variable watch_ended;
  bool watched = false;
  std::map<unsigned, Lane> lanes;

  void receive_lane() {
    auto packet = receive_packet(socket.get());
    if (!packet) throw_daemon_gone();
    ReceivedMessage message(packet->bytes);
    const auto order = message.root<control::ServerOrder>();
    if (!order.isLane()) throw std::logic_error("dscudad gave one server a second job");
    lanes.emplace(order.getLane().getIndex(), lane_from(std::move(*packet), order.getLane()));
  }
};

DaemonLink::DaemonLink(UniqueFd socket) : state_(std::make_unique<State>()) {
  fcntl(socket.get(), F_SETFD, FD_CLOEXEC);
  state_->socket = std::move(socket);
}

DaemonLink::~DaemonLink() = default;

void DaemonLink::announce_ready(const GpuDescription& gpu, unsigned gpu_count) {
  report(state_->socket.get(), [&](control::ServerReport::Builder root) {
    auto ready = root.initReady();
    write_gpu(gpu, ready.initGpu());
    ready.setGpuCount(gpu_count);
  });
}

void DaemonLink::announce_failure(const std::string& why) {
  report(state_->socket.get(),
         [&](control::ServerReport::Builder root) { root.setFailure(why.substr(0, 4 * kKiB)); });
}

JobAssignment DaemonLink::await_job() {
  auto packet = receive_packet(state_->socket.get());
  if (!packet) throw_daemon_gone();
  ReceivedMessage message(packet->bytes);
  const auto order = message.root<control::ServerOrder>();
  if (!order.isJob()) throw std::logic_error("dscudad sent a lane before its job");

  // The directory comes open, because the state directory around it is closed to an unprivileged server.
  state_->module_cache = std::move(packet->attachment);
  return {order.getJob().getId(), fmt::format("/proc/self/fd/{}", state_->module_cache.get()),
          order.getJob().getModuleCacheBytes()};
}

Lane DaemonLink::take_lane(unsigned index) {
  State& state = *state_;
  const Clock::time_point deadline = Clock::now() + kLaneWait;
  std::unique_lock lock(state.mutex);
  for (;;) {
    if (auto found = state.lanes.extract(index)) return std::move(found.mapped());
    if (Clock::now() >= deadline) {
      throw Error(ErrorKind::disconnected,
                  fmt::format("the client did not open lane {} within {} seconds", index, kLaneWait.count()));
    }
    if (state.watched) {
      state.watch_ended.wait_until(lock, deadline);
      continue;
    }
    state.watched = true;
    lock.unlock();
    const bool arrived = await_socket(state.socket.get(), POLLIN, deadline);
    lock.lock();
    state.watched = false;
    state.watch_ended.notify_all();
    if (arrived) state.receive_lane();
  }
}

}  // namespace dscuda
