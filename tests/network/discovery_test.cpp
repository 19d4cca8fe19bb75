// Discovery between responders in this process, on loopback and on a port of the test's own.
#include <fmt/core.h>
#include <poll.h>
#include <sys/fsuid.h>

#include <list>
#include <random>
#include <set>

#include "common/discovery/discover.h"
#include "common/discovery/responder.h"
#include "common/schema/discovery.capnp.h"
#include "tests/support/background.h"
#include "tests/support/expectations.h"
#include "tests/support/paths.h"
#include "tests/support/scoped_variable.h"
#include "tests/support/socket_turnover.h"
#include "tests/support/subprocess.h"

namespace dscuda::test {
namespace {

using namespace discovery;
using Names = std::vector<std::string>;

struct Cluster {
  Credentials member() const { return {Role::user, "member", member_secret, public_key_of(node_secret)}; }
  Seal seal() const {
    return Seal::agree(public_key_of(member_secret), member_secret, public_key_of(node_secret)).value();
  }

  Key node_secret = random_key();
  Key member_secret = random_key();
};

NodeAdvert advert_of(const std::string& name, unsigned gpus = 1, std::uint16_t port = kDefaultPort) {
  NodeAdvert advert{.id = random_node_id(), .host_name = name, .port = port};
  for (unsigned i = 0; i < gpus; ++i) advert.gpus.push_back({.name = fmt::format("{:x<64}", i), .jobs = i});
  return advert;
}

Names names_of(const std::vector<FoundNode>& nodes) {
  Names names;
  for (const FoundNode& node : nodes) names.push_back(node.advert.host_name);
  return names;
}

std::optional<Datagram> next_datagram(const UniqueFd& socket, std::chrono::milliseconds patience) {
  await_socket(socket.get(), POLLIN, Clock::now() + patience);
  return receive_datagram(socket.get());
}

UniqueFd bound(UniqueFd socket, const Endpoint& endpoint) {
  const Address address = endpoint.address();
  EXPECT_EQ(::bind(socket.get(), address.get(), address.size()), 0);
  return socket;
}

std::uint16_t port_of(const UniqueFd& socket) { return Address::local_end(socket.get()).value().port(); }

const Endpoint kLocalhost = Endpoint::ipv4(0x7f000001, 0);

class Discovery : public testing::Test {
 protected:
  // Without a cluster, the daemon has no credentials.
  Responder& add(const NodeAdvert& advert, const Cluster* of, const Endpoint& listener = kLocalhost) {
    ResponderOptions options{
        .udp_port = port, .listener = listener.address(), .advert = [=] { return advert; }};
    if (of) {
      options.node_secret = of->node_secret;
      options.is_member = [key = public_key_of(of->member_secret)](const Key& other) { return other == key; };
    }
    port = responders.emplace_back(options).udp_port();
    return responders.back();
  }

  // A daemon without credentials is believed only if its TCP port is really the user's.
  std::uint16_t open_listener() {
    const UniqueFd& socket =
        listeners.emplace_back(bound(UniqueFd(::socket(AF_INET, SOCK_STREAM, 0)), kLocalhost));
    EXPECT_EQ(::listen(socket.get(), 1), 0);
    return port_of(socket);
  }

  void serve(int patience_ms = 5) {
    std::vector<pollfd> items;
    std::vector<Responder*> owners;
    for (Responder& responder : responders) {
      for (const int fd : responder.fds()) {
        items.push_back({fd, POLLIN, 0});
        owners.push_back(&responder);
      }
    }
    ::poll(items.data(), items.size(), patience_ms);
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (items[i].revents != 0) owners[i]->serve(items[i].fd);
    }
  }

  std::vector<FoundNode> find(const std::optional<Credentials>& credentials,
                              const std::string& setting = "") {
    const ScopedVariable where("DSCUDA_DISCOVERY",
                               setting.empty() ? fmt::format("127.0.0.1@{}", port) : setting);
    const Background daemons([&] { serve(); });
    return discover(credentials);
  }

  // Whether the one responder answers `packet`. A good query follows, so that silence takes no waiting.
  bool is_answered(const Packet& packet, const std::optional<Seal>& seal) {
    const Query last{random_nonce(), geteuid()};
    for (const Packet& each : {packet, write_query(last, seal)}) {
      EXPECT_TRUE(send_datagram(client.get(), each, Endpoint::loopback_broadcast(port)));
    }
    unsigned replies = 0;
    EXPECT_TRUE(eventually([&] {
      serve();
      while (const auto datagram = receive_datagram(client.get())) {
        const auto reply = read_reply(datagram->bytes, seal);
        if (reply && reply->query == last.nonce) return true;
        ++replies;
      }
      return false;
    }));
    return replies > 0;
  }

  // Stands for a daemon of `cluster` that sends what `reply` makes of each query.
  std::vector<FoundNode> find_through(const std::function<std::vector<Packet>(const Query&)>& reply) {
    const UniqueFd socket = bound(open_udp(AF_INET), Endpoint::loopback_broadcast(0));
    port = port_of(socket);
    const Background daemon([&, seal = cluster.seal()] {
      const auto datagram = next_datagram(socket, std::chrono::milliseconds(5));
      const auto query = datagram ? read_query(datagram->bytes, seal) : std::nullopt;
      if (!query) return;
      for (const Packet& packet : reply(*query)) send_datagram(socket.get(), packet, datagram->from);
    });
    return find(cluster.member());
  }

  void write_hosts(const std::string& text) {
    std::filesystem::create_directories(dir / "dscuda");
    write_file(dir / "dscuda/hosts", text);
  }

  TempDir dir;
  ScopedVariable config_home{"XDG_CONFIG_HOME", dir.path()};
  Cluster cluster;
  std::uint16_t port = 0;
  std::list<Responder> responders;
  std::list<UniqueFd> listeners;
  UniqueFd client = bound(open_udp(AF_INET), kLocalhost);
};

TEST_F(Discovery, CarriesAllThatADaemonSays) {
  NodeAdvert advert = advert_of("lab3", 0, 4242);
  advert.draining = advert.full = true;
  advert.gpus = {{"H100", {1, 2, 3}, 80 * kGiB, 70 * kGiB, 35, 2, DonorState::partly_idle, false},
                 {.name = std::string(300, 'n'), .emulated = true}};
  add(advert, &cluster);
  const auto nodes = find(cluster.member());
  ASSERT_EQ(names_of(nodes), Names{"lab3"});
  EXPECT_EQ(nodes[0].server.text(), "127.0.0.1@4242:0");
  const NodeAdvert& got = nodes[0].advert;
  EXPECT_TRUE(got.id == advert.id && got.draining && got.full);
  ASSERT_EQ(got.gpus.size(), 2);
  const auto fields = [](const GpuAdvert& g) {
    return std::tie(g.name, g.uuid, g.total_memory, g.free_memory, g.load_percent, g.jobs, g.donor,
                    g.emulated);
  };
  advert.gpus[1].name.resize(wire::MAX_NAME_BYTES);
  for (const int i : {0, 1}) EXPECT_EQ(fields(got.gpus[i]), fields(advert.gpus[i]));
}

TEST_F(Discovery, FindsTwoHundredDaemonsOnOnePortInOrder) {
  for (unsigned i = 200; i-- > 0;) add(advert_of(fmt::format("lab{:03}", i / 2), 8, 1000 + i), &cluster);
  const auto nodes = find(cluster.member());
  ASSERT_EQ(nodes.size(), 200);
  for (unsigned i = 0; i < nodes.size(); ++i) EXPECT_EQ(nodes[i].server.port, 1000 + i);
}

// A socket that closes while the kernel's list is read hides a daemon from that list.
TEST_F(Discovery, FindsAllWhileOtherSocketsComeAndGo) {
  for (unsigned i = 0; i < 200; ++i) add(advert_of("lab", 1, 1000 + i), &cluster);
  const SocketTurnover others;
  for (int i = 0; i < 20; ++i) ASSERT_EQ(find(cluster.member()).size(), 200);
}

TEST_F(Discovery, AsksTheOnlyDaemonAgainWhileOtherSocketsComeAndGo) {
  const SocketTurnover others;
  for (int i = 0; i < 100; ++i) {
    const NodeAdvert advert = advert_of("lossy");
    bool is_first = true;
    const auto nodes = find_through([&](const Query& query) -> std::vector<Packet> {
      if (std::exchange(is_first, false)) return {};
      return write_replies(query.nonce, advert, kLocalhost.ip, cluster.seal());
    });
    ASSERT_EQ(names_of(nodes), Names{"lossy"}) << i;
  }
}

TEST_F(Discovery, FindsNodesWithNoGpuAndWithTheMost) {
  add(advert_of("empty", 0), &cluster);
  add(advert_of(std::string(100, 'h'), 256), &cluster);
  const auto nodes = find(cluster.member());
  ASSERT_EQ(names_of(nodes), (Names{"empty", std::string(64, 'h')}));
  ASSERT_EQ(nodes[1].advert.gpus.size(), 256);
  for (unsigned i = 0; i < 256; ++i) EXPECT_EQ(nodes[1].advert.gpus[i].jobs, i);
}

TEST_F(Discovery, NamesTheLoopbackAddressThatADaemonListensOn) {
  add(advert_of("a"), &cluster, Endpoint::ipv4(0x7f000009, 0));
  add(advert_of("b"), &cluster, {.ip = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}});
  const auto nodes = find(cluster.member());
  ASSERT_EQ(nodes.size(), 2);
  EXPECT_EQ(nodes[0].server.text() + " " + nodes[1].server.text(), "127.0.0.9:0 [::1]:0");
}

TEST_F(Discovery, OffersEachClientOnlyWhatItMayUse) {
  const Cluster other;
  add(advert_of("ours"), &cluster);
  add(advert_of("theirs"), &other);
  add(advert_of("keyless", 1, open_listener()), nullptr);
  Credentials stranger = cluster.member();
  stranger.secret = random_key();
  EXPECT_EQ(names_of(find(cluster.member())), (Names{"keyless", "ours"}));
  EXPECT_EQ(names_of(find(stranger)), Names{"keyless"});
  EXPECT_EQ(names_of(find(std::nullopt)), Names{"keyless"});
}

TEST_F(Discovery, AKeylessDaemonAnswersOnlyItsUser) {
  add(advert_of("keyless"), nullptr);
  EXPECT_TRUE(is_answered(write_query({random_nonce(), geteuid()}, {}), {}));
  EXPECT_FALSE(is_answered(write_query({random_nonce(), geteuid() + 1}, {}), {}));
}

TEST_F(Discovery, DisbelievesAKeylessDaemonOnAnotherUsersPort) {
  const auto self = static_cast<uid_t>(setfsuid(geteuid() + 1));
  const bool changed = static_cast<uid_t>(setfsuid(-1)) != self;
  const std::uint16_t theirs = open_listener();
  setfsuid(self);
  if (!changed) GTEST_SKIP() << "only root can open a socket as another user";
  add(advert_of("theirs", 1, theirs), nullptr);
  add(advert_of("mine", 1, open_listener()), nullptr);
  EXPECT_EQ(names_of(find(std::nullopt)), Names{"mine"});
}

TEST_F(Discovery, AnswersAGoodQueryOnceAndNoOther) {
  add(advert_of("lab3"), &cluster);
  const Seal seal = cluster.seal();
  const auto fresh = [&] { return write_query({random_nonce()}, seal); };
  const Packet good = fresh();
  EXPECT_TRUE(is_answered(good, seal));
  EXPECT_FALSE(is_answered(good, seal));

  EXPECT_FALSE(is_answered(write_query({random_nonce(), geteuid()}, {}), seal));
  EXPECT_FALSE(is_answered(write_query({random_nonce()}, Cluster().seal()), seal));
  EXPECT_FALSE(is_answered(write_query({random_nonce()}, Seal{seal.client, random_key()}), seal));
  EXPECT_FALSE(is_answered(write_replies(random_nonce(), advert_of("x"), {}, seal)[0], seal));
  EXPECT_FALSE(is_answered(Packet(9000), seal));
  for (std::size_t i = 0; i < good.size(); ++i) {
    Packet packet = fresh();
    packet[i] ^= std::byte{1};
    EXPECT_FALSE(is_answered(packet, seal)) << "byte " << i << " changed";
    packet = fresh();
    packet.resize(i);
    EXPECT_FALSE(is_answered(packet, seal)) << "cut to " << i;
  }
}

TEST_F(Discovery, IgnoresAnotherVersionWithoutCredentialsToo) {
  add(advert_of("keyless"), nullptr);
  Packet packet = write_query({random_nonce(), geteuid()}, {});
  packet[8] = std::byte{wire::VERSION + 1};
  EXPECT_FALSE(is_answered(packet, {}));
}

TEST_F(Discovery, ADaemonThatWasHeardStaysQuiet) {
  const NodeAdvert advert = advert_of("lab3");
  add(advert, &cluster);
  const Seal seal = cluster.seal();
  EXPECT_FALSE(is_answered(write_query({random_nonce(), 0, {short_id(advert.id)}}, seal), seal));
  EXPECT_TRUE(is_answered(write_query({random_nonce(), 0, {short_id(advert.id) + 1}}, seal), seal));
}

TEST_F(Discovery, RestsUnderAFloodAndThenAnswers) {
  Responder& responder = add(advert_of("lab3"), &cluster);
  const Packet junk(100);
  EXPECT_TRUE(eventually([&] {
    for (int turn = 0; turn < 100 && responder.rests_until() == Clock::time_point::max(); ++turn) {
      for (int i = 0; i < 64; ++i) send_datagram(client.get(), junk, Endpoint::loopback_broadcast(port));
      serve(0);
    }
    return responder.fds().empty();
  }));
  EXPECT_NE(responder.rests_until(), Clock::time_point::max());
  EXPECT_EQ(names_of(find(cluster.member())), Names{"lab3"});
  EXPECT_EQ(responder.rests_until(), Clock::time_point::max());
}

TEST_F(Discovery, AsksAgainForWhatWasLost) {
  const NodeAdvert advert = advert_of("lossy", 24);
  unsigned round = 0;
  const auto nodes = find_through([&](const Query& query) -> std::vector<Packet> {
    if (round++ == 0) return {};
    return {write_replies(query.nonce, advert, kLocalhost.ip, cluster.seal())[round % 3]};
  });
  ASSERT_EQ(nodes.size(), 1);
  for (unsigned i = 0; i < 24; ++i) EXPECT_EQ(nodes[0].advert.gpus.at(i).jobs, i);
}

TEST_F(Discovery, BelievesOnlyWholeRepliesToItsOwnQuery) {
  const NodeAdvert good = advert_of("good");
  const NodeAdvert partial = advert_of("partial", 9);
  testing::internal::CaptureStderr();
  const auto nodes = find_through([&](const Query& query) -> std::vector<Packet> {
    const auto reply = [](const Nonce& to, const NodeAdvert& advert, const std::optional<Seal>& seal) {
      return write_replies(to, advert, kLocalhost.ip, seal)[0];
    };
    Packet cut = reply(query.nonce, advert_of("cut"), cluster.seal());
    cut.pop_back();
    return {reply(random_nonce(), advert_of("replayed"), cluster.seal()),
            reply(query.nonce, advert_of("foreign"), Seal{cluster.seal().client, random_key()}),
            reply(query.nonce, advert_of("unsealed", 1, 1), {}),
            write_query(query, cluster.seal()),
            cut,
            reply(query.nonce, partial, cluster.seal()),
            reply(query.nonce, good, cluster.seal())};
  });
  EXPECT_TRUE(contains(testing::internal::GetCapturedStderr(), "partial (127.0.0.1:0) is left out"));
  EXPECT_EQ(names_of(nodes), Names{"good"});
}

// Unsealed packets are the ones whose damage reaches the decoder.
TEST(DiscoveryPackets, MangledOnesReadAsNothingOrAsSomethingSound) {
  const Seal seal = Cluster().seal();
  const NodeAdvert advert = advert_of("lab3", 11);
  const Query query{random_nonce(), 7, {1, 2, 3}};
  const Packet originals[] = {write_query(query, {}), write_replies({}, advert, Ip{}, {})[1],
                              write_query(query, seal), write_replies({}, advert, Ip{}, seal)[1]};
  std::mt19937 random(20240607);
  unsigned read = 0;
  for (int i = 0; i < 20000; ++i) {
    const Packet& original = originals[i % 4];
    Packet packet = original;
    for (unsigned n = 1 + random() % 3; n > 0; --n) packet[random() % packet.size()] = std::byte(random());
    if (random() % 4 == 0) packet.resize(random() % 200 * 8);
    if (packet == original) continue;
    ASSERT_FALSE(read_query(packet, seal) || read_reply(packet, seal)) << i;
    if (const auto got = read_query(packet, {})) {
      ASSERT_LE(got->heard.size(), 8 * wire::MAX_PACKET_BYTES) << i;
    }
    if (const auto got = read_reply(packet, {})) {
      ++read;
      ASSERT_LE(got->first_gpu + got->advert.gpus.size(), got->gpu_count) << i;
      ASSERT_LE(got->gpu_count, 256) << i;
    }
  }
  EXPECT_GT(read, 0);
}

TEST_F(Discovery, LeavesNoSocketOrThreadBehind) {
  add(advert_of("lab3"), &cluster);
  const auto count = [](const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  };
  const auto files = count("/proc/self/fd");
  EXPECT_EQ(find(cluster.member()).size(), 1);
  EXPECT_EQ(count("/proc/self/fd"), files);
  EXPECT_TRUE(eventually([&] { return count("/proc/self/task") == 1; }));
}

TEST_F(Discovery, AsksWhereTheSettingsSay) {
  add(advert_of("a", 1, open_listener()), nullptr);
  const std::uint16_t a = std::exchange(port, 0);
  add(advert_of("b", 1, open_listener()), nullptr);
  const auto found = [&](const std::string& setting) { return names_of(find(std::nullopt, setting)); };
  EXPECT_EQ(found(fmt::format("broadcast@{}", a)), Names{"a"});
  EXPECT_EQ(found(fmt::format(" localhost@{0},[::1]@{1} 127.255.255.255@{0}", a, port)), (Names{"a", "b"}));

  write_hosts(fmt::format("\xef\xbb\xbf# The lab\r\n\r\n  127.0.0.1@{}  # b\r\n", port));
  EXPECT_EQ(found(fmt::format("broadcast@{}", a)), (Names{"a", "b"}));
  EXPECT_EQ(found("OFF"), Names{});
}

TEST_F(Discovery, RefusesBadSettingsByName) {
  for (const char* word : {"lab3:0", "lab3@0", "lab3@70000", "::1", "[::1", "a+b", "auto", "@5", "a\x1b"}) {
    EXPECT_TRUE(fails([&] { find(std::nullopt, word); }, ErrorKind::failed, "DSCUDA_DISCOVERY: '")) << word;
  }
  EXPECT_TRUE(fails([&] { find(std::nullopt, "localhost off"); }, ErrorKind::failed, "'off' is not a host"));
  add(advert_of("a"), nullptr);
  write_hosts("localhost\nlab3@x\n");
  EXPECT_TRUE(fails([&] { find(std::nullopt); }, ErrorKind::failed, "hosts, line 2: 'lab3@x'"));
  std::string many;
  for (int i = 0; i < 1025; ++i) many += "localhost\n";
  write_hosts(many);
  EXPECT_TRUE(fails([&] { find(std::nullopt); }, ErrorKind::failed, "more than 1024 hosts"));
}

TEST_F(Discovery, SaysWhenThePortIsTaken) {
  const UniqueFd other = bound(open_udp(AF_INET), Endpoint::loopback_broadcast(0));
  port = port_of(other);
  EXPECT_TRUE(fails([&] { add({}, nullptr); }, ErrorKind::failed, fmt::format("UDP port {}", port)));
}

FoundNode node_with(const std::string& host, const std::vector<GpuAdvert>& gpus) {
  return {{host}, {.gpus = gpus}};
}

Names ranked(const std::vector<FoundNode>& nodes) {
  Names names;
  for (const ServerName& server : best_first(nodes)) names.push_back(server.text());
  return names;
}

TEST(BestFirst, PrefersRealIdleRoomyGpusOfNodesThatTakeJobs) {
  std::vector nodes{
      node_with("emulated", {{.free_memory = 99 * kGiB, .emulated = true}}),
      node_with("a", {{.free_memory = 99 * kGiB, .jobs = 1}, {.free_memory = 99 * kGiB, .load_percent = 50}}),
      node_with("b", {{.free_memory = kGiB}, {.free_memory = 2 * kGiB}}), node_with("draining", {{}}),
      node_with("full", {{}})};
  nodes[3].advert.draining = true;
  nodes[4].advert.full = true;
  EXPECT_EQ(ranked(nodes), (Names{"b:1", "b:0", "a:1", "a:0", "emulated:0"}));
}

TEST(BestFirst, SpreadsJobsOverGpusThatHardlyDiffer) {
  const std::vector nodes{node_with("a", {{.free_memory = kGiB + kMiB, .load_percent = 0}}),
                          node_with("b", {{.free_memory = kGiB, .load_percent = 3}, {.free_memory = kGiB}})};
  std::set<std::string> firsts;
  for (int i = 0; i < 200; ++i) firsts.insert(ranked(nodes).at(0));
  EXPECT_EQ(firsts.size(), 3);
}

TEST(Spares, AreOneFlatList) {
  const auto spares = [](const std::optional<std::string>& text) {
    const ScopedVariable variable("DSCUDA_SERVER_SPARE", text);
    Names names;
    for (const ServerName& server : configured_spares()) names.push_back(server.text());
    return names;
  };
  EXPECT_EQ(spares(std::nullopt), Names{});
  EXPECT_EQ(spares("a:1,b@7 auto c+d"), (Names{"a:1", "b@7:0", "auto", "c:0", "d:0"}));
  EXPECT_TRUE(fails([&] { spares("a:x"); }, ErrorKind::failed, "DSCUDA_SERVER_SPARE, line 1, column 3"));
}

}  // namespace
}  // namespace dscuda::test
