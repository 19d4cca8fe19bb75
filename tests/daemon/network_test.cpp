// What needs a network that can be rearranged: each test runs in a namespace of its own.
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <csignal>
#include <cstring>

#include "common/control/probe.h"
#include "common/schema/control.capnp.h"
#include "tests/daemon/fixture.h"
#include "tests/daemon/mock_port.h"

namespace dscuda::test {
namespace {

constexpr const char* kOutsideAddress = "192.0.2.1";

class Network : public DaemonFixture {
 protected:
  void SetUp() override {
    if (unshare(CLONE_NEWNET) != 0)
      GTEST_SKIP() << "cannot make a network namespace: " << std::strerror(errno);
    set_link(IFF_UP);
    ifreq alias{{"lo:1"}};
    const Address address = Address::resolve(kOutsideAddress, 0, kPatience)[0];
    std::memcpy(&alias.ifr_addr, address.get(), address.size());
    configure(SIOCSIFADDR, alias);
  }

  void TearDown() override { setns(home_.get(), CLONE_NEWNET); }

  static void set_link(short flags) {
    ifreq link{{"lo"}};
    link.ifr_flags = flags;
    configure(SIOCSIFFLAGS, link);
  }

 private:
  static void configure(unsigned long request, ifreq& settings) {
    const UniqueFd socket(::socket(AF_INET, SOCK_DGRAM, 0));
    ASSERT_EQ(ioctl(socket.get(), request, &settings), 0) << std::strerror(errno);
  }

  UniqueFd home_{::open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)};
};

TEST_F(Network, AClientWithAKeyIsNeverDowngraded) {
  ASSERT_EQ(ctl({"keygen"}).status, 0);
  const Greeting open{.protocol_version = control::PROTOCOL_VERSION, .access = Access::open};
  EXPECT_TRUE(MockPort(kOutsideAddress)
                  .after_answering(bytes_of(open), ErrorKind::failed, "offers no authentication"));
}

TEST_F(Network, OnlyADaemonWithCredentialsListensBeyondLoopback) {
  const Outcome outcome = run_daemon({"--emulate", "1", "--listen", kOutsideAddress});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(contains(outcome.err, "dscudactl keygen"));

  ASSERT_EQ(ctl({"keygen"}).status, 0);
  Subprocess secured({dscudad, "--emulate", "1", "--discovery-port", "0", "--state-dir", dir / "state",
                      "--credentials", dir / "config/dscuda"});
  ASSERT_TRUE(secured.await_output("ready on")) << secured.err();
  Lane lane = admit_job({kOutsideAddress}, {"job"})->open_lane(0);
  EXPECT_TRUE(echoes(lane));
  EXPECT_EQ(ctl({"doctor"}, {{"DSCUDA_SERVER", std::nullopt}}).status, 0);

  // Its owner needs no key, and means this machine whatever servers their programs use.
  const Environment donor{{"DSCUDA_SERVER", "192.0.2.9"}, {"XDG_CONFIG_HOME", dir / "empty"}};
  EXPECT_TRUE(contains(ctl({"drain", "--force", "--timeout", "0"}, donor).out, "localhost is drained"));
  EXPECT_TRUE(is_cut(lane));
}

TEST_F(Network, AnOpenDaemonKnowsItsUserOverIpv6) {
  if (!std::filesystem::exists("/proc/thread-self/net/if_inet6")) GTEST_SKIP() << "this kernel has no IPv6";
  start({"--listen", "[::1]"});
  Lane lane = admit_job({"::1", daemon->port()}, {"job"})->open_lane(0);
  EXPECT_TRUE(echoes(lane));
}

TEST_F(Network, AnUnknownHostIsNamed) {
  EXPECT_TRUE(fails([] { describe_node({"nowhere.invalid"}); }, ErrorKind::disconnected,
                    "nowhere.invalid:0 (unknown host"));
}

TEST_F(Network, BothEndsNoticeAVanishedMachine) {
  start();
  Lane idle = open_job();
  Lane sending = open_job();
  Lane awaited = open_job();
  EXPECT_TRUE(echoes(idle) && echoes(sending) && echoes(awaited));

  // This server's reply will leave after the break, and stay in flight.
  const pid_t replier = daemon->job_server_pids().at(2);
  kill(replier, SIGSTOP);
  EXPECT_TRUE(eventually(
      [&] { return contains(read_file("/proc/" + std::to_string(replier) + "/status"), "stopped"); }));
  awaited.send(bytes_of("question"));
  set_link(0);
  kill(replier, SIGCONT);

  EXPECT_TRUE(fails([&] { echoes(sending); }, ErrorKind::disconnected, ""));
  EXPECT_TRUE(is_cut(idle));
  EXPECT_TRUE(eventually([&] { return daemon->job_server_pids().empty(); })) << daemon->log();
}

}  // namespace
}  // namespace dscuda::test
