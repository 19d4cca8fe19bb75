// Compares the two ways a job's traffic could travel over one loopback TCP connection: a ZeroMQ socket
// pair and a lane. Prints a JSON object per line. ZeroMQ gets its best case: it copies no bulk data
// in or out, whereas a lane delivers into the caller's buffer.
#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <future>
#include <system_error>
#include <vector>
#include <zmq.hpp>

#include "common/transport/lane_handshake.h"

namespace dscuda {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kSmallBytes = 128, kBulkBytes = 1 * kMiB;
constexpr int kRepeats = 3, kRoundTrips = 1000, kBulkFrames = 128;

class LaneSide {
 public:
  LaneSide(UniqueFd socket, const LaneKeys& keys, LaneEnd end)
      : lane_(make_lane(std::make_unique<PrivateSocket>(std::move(socket)), keys, end)) {}

  void send(MutableBytes frame) { lane_.send(Bytes(frame)); }

  void receive(MutableBytes into, bool spin) {
    while (spin && !lane_.readable(0ns)) continue;
    lane_.receive(into.first(lane_.next_size()));
  }

 private:
  Lane lane_;
};

// Each side has its own context, and so its own I/O thread, as two processes would.
class ZeroMqSide {
 public:
  ZeroMqSide() { socket.set(zmq::sockopt::linger, 0); }

  void send(MutableBytes frame) {
    const auto borrow = [](void*, void*) {};
    socket.send(frame.size() == kBulkBytes ? zmq::message_t(frame.data(), frame.size(), +borrow)
                                           : zmq::message_t(frame.data(), frame.size()),
                zmq::send_flags::none);
  }

  void receive(MutableBytes, bool spin) {
    zmq::message_t message;
    while (!socket.recv(message, spin ? zmq::recv_flags::dontwait : zmq::recv_flags::none)) continue;
  }

  zmq::context_t context;
  zmq::socket_t socket{context, zmq::socket_type::pair};
};

// The median time in which the near side sends `frames` frames and gets one small answer.
template <class Side>
double exchange_seconds(Side& near, Side& far, std::size_t bytes, int frames, int exchanges, bool spin) {
  std::vector<std::byte> near_buffer(bytes), far_buffer(bytes);
  auto peer = std::async(std::launch::async, [&] {
    for (int exchange = 0; exchange < kRepeats * exchanges; ++exchange) {
      for (int frame = 0; frame < frames; ++frame) far.receive(far_buffer, spin);
      far.send(MutableBytes(far_buffer).first(kSmallBytes));
    }
  });
  std::vector<double> times;
  for (int exchange = 0; exchange < kRepeats * exchanges; ++exchange) {
    const auto start = std::chrono::steady_clock::now();
    for (int frame = 0; frame < frames; ++frame) near.send(near_buffer);
    near.receive(near_buffer, spin);
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  peer.get();
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

template <class Side>
void report(const char* transport, bool encrypted, Side& near, Side& far) {
  const double sleeping = exchange_seconds(near, far, kSmallBytes, 1, kRoundTrips, false);
  // Two spinning threads and ZeroMQ's two I/O threads need a core each.
  const std::string spinning =
      std::thread::hardware_concurrency() < 4
          ? "null"
          : fmt::format("{:.2f}", 1e6 * exchange_seconds(near, far, kSmallBytes, 1, kRoundTrips, true));
  const double bulk = exchange_seconds(near, far, kBulkBytes, kBulkFrames, 1, false);
  fmt::print(
      R"({{"transport": "{}", "encrypted": {}, "round_trip_us": {:.2f}, "spinning_round_trip_us": {}, )"
      R"("bulk_gb_per_s": {:.3f}}})"
      "\n",
      transport, encrypted, 1e6 * sleeping, spinning, kBulkBytes * kBulkFrames / bulk / 1e9);
}

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

void measure_lane(bool encrypted) {
  const auto tcp_socket = [] { return UniqueFd(checked(socket(AF_INET, SOCK_STREAM, 0), "socket")); };
  sockaddr_in loopback{.sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* address = reinterpret_cast<sockaddr*>(&loopback);
  socklen_t size = sizeof loopback;
  UniqueFd listener = tcp_socket(), client = tcp_socket();
  checked(bind(listener.get(), address, size), "bind");
  checked(listen(listener.get(), 1), "listen");
  checked(getsockname(listener.get(), address, &size), "getsockname");
  checked(connect(client.get(), address, size), "connect");
  UniqueFd server(checked(accept(listener.get(), nullptr, nullptr), "accept"));
  const int on = 1;
  for (const int end : {client.get(), server.get()})
    checked(setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");

  const Cipher best = has_aes_gcm() ? Cipher::aes256_gcm : Cipher::chacha20_poly1305;
  const LaneKeys keys{encrypted ? best : Cipher::none, random_key(), random_key()};
  LaneSide near(std::move(client), keys, LaneEnd::client), far(std::move(server), keys, LaneEnd::server);
  report("lane", encrypted, near, far);
}

void measure_zeromq(bool encrypted) {
  ZeroMqSide near, far;
  if (encrypted) {
    char near_public[41], near_secret[41], far_public[41], far_secret[41];
    checked(zmq_curve_keypair(near_public, near_secret), "zmq_curve_keypair");
    checked(zmq_curve_keypair(far_public, far_secret), "zmq_curve_keypair");
    far.socket.set(zmq::sockopt::curve_server, true);
    far.socket.set(zmq::sockopt::curve_secretkey, far_secret);
    near.socket.set(zmq::sockopt::curve_serverkey, far_public);
    near.socket.set(zmq::sockopt::curve_publickey, near_public);
    near.socket.set(zmq::sockopt::curve_secretkey, near_secret);
  }
  far.socket.bind("tcp://127.0.0.1:*");
  near.socket.connect(far.socket.get(zmq::sockopt::last_endpoint));
  report("zeromq", encrypted, near, far);
}

}  // namespace
}  // namespace dscuda

int main() {
  try {
    for (const bool encrypted : {false, true}) {
      dscuda::measure_zeromq(encrypted);
      dscuda::measure_lane(encrypted);
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "bench_transport: {}\n", error.what());
    return 1;
  }
}
