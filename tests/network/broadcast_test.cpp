// Discovery of real daemons, over switches and a router.
#include <fmt/core.h>

#include "common/discovery/discover.h"
#include "tests/network/pool.h"

namespace dscuda::test {
namespace {

using Names = std::vector<std::string>;

class Broadcast : public Pool {
 protected:
  Names found_from(const Machine& machine, bool with_credentials = true) {
    const Machine::Visit visit(machine);
    Names names;
    for (const auto& node :
         discovery::discover(with_credentials ? find_client_credentials(Role::user) : std::nullopt)) {
      names.push_back(node.server.text());
    }
    return names;
  }

  Names found() { return found_from(*desk); }

  // A machine at 10.2.0.1, behind a router.
  Machine& far_machine() {
    subnet->plug(router_.emplace(), "10.1.0.254");
    far_subnet_.emplace().plug(*router_, "10.2.0.254");
    router_->forward_packets();
    far_subnet_->plug(far_.emplace(), "10.2.0.1");
    far_->configure("ip route add default via 10.2.0.254");
    desk->configure("ip route add 10.2.0.0/24 via 10.1.0.254");
    return *far_;
  }

  std::vector<std::string> of_another_cluster(const std::string& port) {
    EXPECT_EQ(start_ctl({"keygen", "--dir", dir / "other"})->wait().status, 0);
    return {"--port", port, "--credentials", dir / "other"};
  }

 private:
  std::optional<Machine> router_, far_;
  std::optional<Switch> far_subnet_;
};

TEST_F(Broadcast, FindsEveryDaemonOfTheClusterOnTheSubnet) {
  const Node& shared = add_node("10.1.0.2");
  const auto second = start_daemon(shared.machine, {"--port", "7000"});
  add_node("10.1.0.1");
  add_node("10.1.0.3", of_another_cluster("65432"));
  add_node("10.1.0.4", {"--listen", "127.0.0.1"});
  add_node("10.1.0.5").cable->cut();
  const Names all{"10.1.0.2@7000:0", "10.1.0.1:0", "10.1.0.2:0"};
  EXPECT_EQ(found(), all);
  EXPECT_EQ(found_from(shared.machine), all);  // Its own too, by an address that others can use.
}

TEST_F(Broadcast, NothingLeavesAMachineWithoutCredentials) {
  const Node& node = add_node("10.1.0.1");
  std::optional<TestDaemon> own;
  {
    const Machine::Visit visit(*desk);
    own.emplace(Names{"--emulate", "1", "--port", "65432", "--discovery-port", "65431"});
  }
  write_file(keys + "/hosts", "10.1.0.1\n");
  const auto udp_counters = [&] {
    const Machine::Visit visit(node.machine);
    const std::string table = read_file("/proc/thread-self/net/snmp");
    return table.substr(table.find("Udp:"));
  };
  const std::string before = udp_counters();
  testing::internal::CaptureStderr();
  EXPECT_EQ(found_from(*desk, false), Names{"127.0.0.1:0"});
  EXPECT_TRUE(contains(testing::internal::GetCapturedStderr(), "10.1.0.1 is not asked"));
  EXPECT_EQ(udp_counters(), before);

  EXPECT_EQ(found(), (Names{"10.1.0.1:0", "127.0.0.1:0"}));
  EXPECT_NE(udp_counters(), before);
  EXPECT_EQ(found_from(node.machine), Names{"10.1.0.1:0"});
}

TEST_F(Broadcast, ANodeWithTwoInterfacesIsListedOnceUnderOneAddress) {
  Switch second;
  second.plug(*desk, "10.3.0.100");
  const Node& node = add_node("10.1.0.1");
  second.plug(node.machine, "10.3.0.1");
  subnet->plug(node.machine, "10.1.0.2");
  for (int run = 0; run < 3; ++run) EXPECT_EQ(found(), Names{"10.1.0.1:0"});
  desk_cable->cut();
  EXPECT_EQ(found(), Names{"10.3.0.1:0"});
}

TEST_F(Broadcast, ADaemonOnOneAddressIsListedOnlyWhereThatCanBeReached) {
  const Node& node = add_node("10.1.0.1", {"--listen", "10.1.0.1"});
  Switch second;
  second.plug(node.machine, "10.3.0.1");
  const auto aside = start_daemon(node.machine, {"--listen", "10.3.0.1"});
  testing::internal::CaptureStderr();
  EXPECT_EQ(found(), Names{"10.1.0.1:0"});
  EXPECT_TRUE(contains(testing::internal::GetCapturedStderr(), "(10.3.0.1:0) is left out"));
  desk->configure("ip route add 10.3.0.0/24 via 10.1.0.1");
  EXPECT_EQ(found(), (Names{"10.1.0.1:0", "10.3.0.1:0"}));
}

TEST_F(Broadcast, AKnownHostBeyondARouterShowsAllItsDaemons) {
  add_node("10.1.0.1");
  const Machine& far = far_machine();
  const auto first = start_daemon(far, {"--port", "7001"});
  const auto second = start_daemon(far, {"--port", "7002"});
  const auto stranger = start_daemon(far, of_another_cluster("7003"));  // The last to bind gets the query.
  EXPECT_EQ(found(), Names{"10.1.0.1:0"});

  write_file(keys + "/hosts", "nowhere.invalid\n10.2.0.1\n10.2.0.77  # Switched off.\n");
  testing::internal::CaptureStderr();
  EXPECT_EQ(found(), (Names{"10.2.0.1@7001:0", "10.2.0.1@7002:0", "10.1.0.1:0"}));
  EXPECT_TRUE(contains(testing::internal::GetCapturedStderr(), "hosts, line 1: cannot ask nowhere.invalid"));
}

TEST_F(Broadcast, TheVariableReplacesTheSubnet) {
  add_node("10.1.0.1");
  add_node("10.1.0.2");
  const auto found_with = [&](const char* setting) {
    const ScopedVariable variable("DSCUDA_DISCOVERY", setting);
    return found();
  };
  EXPECT_EQ(found_with("10.1.0.2"), Names{"10.1.0.2:0"});
  EXPECT_EQ(found_with("10.1.0.255"), (Names{"10.1.0.1:0", "10.1.0.2:0"}));
  EXPECT_EQ(found_with("broadcast 10.1.0.2"), (Names{"10.1.0.1:0", "10.1.0.2:0"}));
}

TEST_F(Broadcast, HostsThatAreOffDoNotHideOneThatIsOn) {
  add_node("10.1.0.250");
  std::string hosts;
  for (int i = 1; i <= 250; ++i) hosts += fmt::format("10.1.0.{} ", i);
  const ScopedVariable variable("DSCUDA_DISCOVERY", hosts);
  EXPECT_EQ(found(), Names{"10.1.0.250:0"});
}

TEST_F(Broadcast, AKnownHostIsAskedOverIpv6) {
  if (!std::filesystem::exists("/proc/net/if_inet6")) GTEST_SKIP() << "this kernel has no IPv6";
  desk->configure("ip address add fd00::1/128 dev lo");
  const auto first = start_daemon(*desk, {"--listen", "[::]", "--port", "7001"});
  const auto second = start_daemon(*desk, {"--listen", "[fd00::1]", "--port", "7002"});
  const ScopedVariable variable("DSCUDA_DISCOVERY", "[fd00::1]");
  EXPECT_EQ(found(), (Names{"[fd00::1]@7001:0", "[fd00::1]@7002:0"}));
}

TEST_F(Broadcast, WithNoServersNamedTheDiscoveredGpusAreTheDevices) {
  const Node& small = add_node("10.1.0.2");
  const Node& large = add_node("10.1.0.1", {"--emulate", "2"});
  for (const int device : {2, 0}) {
    const auto job =
        start_ctl({"run", "--", data_path("programs/resident"), dir.path(), "0", std::to_string(device)});
    ASSERT_TRUE(job->await_output("step 1\n")) << job->out() << job->err();
    EXPECT_TRUE(contains(job->out(), "3 devices"));
    EXPECT_EQ((device == 2 ? small : large).daemon->job_server_pids().size(), 1);
  }
}

}  // namespace
}  // namespace dscuda::test
