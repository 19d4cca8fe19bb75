// What happens on the daemon's port when one side is absent, slow or confused.
#include <capnp/serialize-text.h>
#include <fmt/core.h>

#include <csignal>
#include <cstring>
#include <random>
#include <thread>
#include <zmq.hpp>

#include "common/control/message.h"
#include "common/control/probe.h"
#include "common/transport/connection.h"
#include "tests/daemon/fixture.h"
#include "tests/daemon/mock_port.h"

namespace dscuda::test {
namespace {

class Port : public DaemonFixture {
 protected:
  Connection connect() {
    return {Address::resolve("127.0.0.1", daemon->port(), kPatience)[0], Clock::now() + kPatience};
  }

  static bool is_dropped(Connection& connection) {
    return fails(
        [&] {
          for (;;) connection.read<char>();
        },
        ErrorKind::disconnected, "reset");
  }

  // The daemon's complaint about a request.
  std::string complaint(Bytes request) {
    zmq::context_t context;
    zmq::socket_t socket(context, zmq::socket_type::dealer);
    socket.connect("tcp://127.0.0.1:" + std::to_string(daemon->port()));
    socket.send(zmq::buffer(request.data(), request.size()), zmq::send_flags::none);
    zmq::message_t reply;
    EXPECT_TRUE(socket.recv(reply));
    ReceivedMessage message({reply.data<std::byte>(), reply.size()});
    const auto root = message.root<control::Reply>();
    return root.isFailure() ? root.getFailure().getMessage().cStr() : "none";
  }
};

TEST_F(Port, ARefusalNamesTheServerTheCauseAndTheNextStep) {
  const MockPort closed;
  const std::string port = std::to_string(closed.name.port);
  EXPECT_TRUE(fails([&] { describe_node(closed.name); }, ErrorKind::disconnected,
                    "cannot reach 127.0.0.1@" + port + ":0 (connection refused on port " + port +
                        "). Is dscudad running there? Try: dscudactl doctor"));
  EXPECT_TRUE(fails([] { describe_node({}); }, ErrorKind::unimplemented, "DSCUDA_SERVER"));
}

TEST_F(Port, AnotherServiceOrAnotherVersionIsToldApart) {
  EXPECT_TRUE(
      MockPort().after_answering(bytes_of("HTTP/1.1 400"), ErrorKind::disconnected, "another service"));
  const Greeting future{.protocol_version = 999, .release = {"9.9"}};
  EXPECT_TRUE(MockPort().after_answering(bytes_of(future), ErrorKind::unimplemented,
                                         "dscudad 9.9 speaks protocol 999"));
}

TEST_F(Port, ADaemonThatDiesOrFallsSilentInTheHandshakeIsNotBlamedOnTheKey) {
  for (const bool dies : {true, false}) {
    MockPort port;
    listen(port.socket.get(), 4);
    std::thread mock([&] {
      const UniqueFd probed(accept(port.socket.get(), nullptr, nullptr));
      const Greeting greeting{.protocol_version = control::PROTOCOL_VERSION, .access = Access::curve};
      Magic magic;
      ::recv(probed.get(), &magic, sizeof magic, MSG_WAITALL);
      ::send(probed.get(), &greeting, sizeof greeting, MSG_NOSIGNAL);
      if (!dies) return;
      const UniqueFd asked(accept(port.socket.get(), nullptr, nullptr));
      ::recv(asked.get(), &magic, sizeof magic, MSG_WAITALL);
      port.socket.reset();
    });
    const Credentials key{.secret = random_key(), .node_public = public_key_of(random_key())};
    EXPECT_TRUE(fails([&] { DaemonClient(port.name, key).describe(); }, ErrorKind::disconnected,
                      dies ? "connection refused" : "stopped answering"));
    mock.join();
  }
}

TEST_F(Port, ASilentDaemonIsGivenUp) {
  start();
  const DaemonClient probed(server(), std::nullopt);
  daemon->process().signal(SIGSTOP);
  std::thread late(
      [&] { EXPECT_TRUE(fails([&] { probed.describe(); }, ErrorKind::disconnected, "stopped answering")); });
  EXPECT_TRUE(fails([&] { describe_node(server()); }, ErrorKind::disconnected, "no answer"));
  late.join();
}

TEST_F(Port, ARequestLeavesNoThreadOrFileBehind) {
  start();
  const auto count = [](const char* path) {
    return std::distance(std::filesystem::directory_iterator(path), {});
  };
  const auto before = std::pair(count("/proc/self/fd"), count("/proc/self/task"));
  EXPECT_EQ(describe_node({"localhost", daemon->port()}).size(), 1U);
  EXPECT_TRUE(
      eventually([&] { return std::pair(count("/proc/self/fd"), count("/proc/self/task")) == before; }));
}

TEST_F(Port, SlowAndConfusedPeersAreDroppedAndStallNobody) {
  start();
  std::vector<Connection> peers;
  const std::string_view openings[] = {"", "DSC", "DSCUDA>\nhalf", "\xff", "GET / HTTP/1.1\r\n"};
  for (std::size_t i = 0; i < 300; ++i) {
    peers.push_back(connect());
    peers.back().write(std::as_bytes(std::span(openings[i % std::size(openings)])));
  }
  Lane lane = open_job();
  EXPECT_TRUE(echoes(lane));
  for (Connection& peer : peers) EXPECT_TRUE(is_dropped(peer));
  EXPECT_TRUE(echoes(lane));
}

TEST_F(Port, ALaneNeedsTheSessionKey) {
  start();
  const DaemonClient client(server(), std::nullopt);
  const LaneTicket ticket = client.admit({"job"});
  EXPECT_TRUE(fails(
      [&] {
        client.open_lane({ticket.id, random_key()}, 0);
      },
      ErrorKind::disconnected, "cannot reach"));
  Lane lane = client.open_lane(ticket, 0);
  EXPECT_TRUE(echoes(lane));
}

TEST_F(Port, MalformedRequestsAreAnswered) {
  start();
  capnp::MallocMessageBuilder message;
  auto request = message.initRoot<control::Request>();
  request.initAdmitJob().setJobId("job");
  request.getAdmitJob().setGpu(0x7777);
  EXPECT_TRUE(contains(complaint(serialize(message)), "Install the same DS-CUDA release"));
  EXPECT_TRUE(contains(complaint(bytes_of("odd")), "malformed"));

  request.setVersion(control::PROTOCOL_VERSION);
  std::mt19937 random(3);
  for (int round = 0; round < 200; ++round) {
    std::vector<std::byte> bytes = serialize(message);
    bytes[random() % bytes.size()] = static_cast<std::byte>(random());
    EXPECT_FALSE(complaint(bytes).empty());
  }
  EXPECT_EQ(describe_node(server()).size(), 1U);
}

TEST_F(Port, DamagedRequestsLeaveTheDaemonServing) {
  start();
  const Lane lane = open_job();
  const std::uint64_t edges[] = {0, INT32_MAX, UINT32_MAX, INT64_MAX, 1ULL << 63, UINT64_MAX};
  for (const char* fields :
       {"describeNode = void, claim = (jobId = \"a\", atMost = 9)", "listJobs = void",
        "moveJob = (serial = 77, order = (target = \"127.0.0.1@1\", hints = [\"127.0.0.1@1\"]))",
        "followMove = 77", "cancelMove = 77", "endJob = [77, 78]", "drain = (hints = [\"127.0.0.1@1\"])",
        "readHistory = (from = 1, to = 2)"}) {
    capnp::MallocMessageBuilder message;
    auto request = message.initRoot<control::Request>();
    capnp::TextCodec().decode(fmt::format("({})", fields).c_str(), request);
    request.setVersion(control::PROTOCOL_VERSION);
    const std::vector<std::byte> whole = serialize(message);
    for (std::size_t at = 0; at < whole.size(); at += sizeof edges[0]) {
      for (const std::uint64_t edge : edges) {
        std::vector<std::byte> bytes = whole;
        std::memcpy(&bytes[at], &edge, sizeof edge);
        EXPECT_FALSE(complaint(bytes).empty()) << fields;
      }
    }
  }
  EXPECT_EQ(describe_node(server()).size(), 1U);
}

}  // namespace
}  // namespace dscuda::test
