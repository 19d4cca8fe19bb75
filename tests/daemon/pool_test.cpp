// How dscudactl finds the daemons, and what it shows of them. Discovery stays on loopback.
#include <fcntl.h>
#include <poll.h>

#include <csignal>

#include "daemon/gpu_monitor.h"
#include "tests/daemon/pool_fixture.h"

namespace dscuda::test {
namespace {

class Pool : public PoolFixture {
 protected:
  void SetUp() override {
    const Address any = Address::resolve("127.0.0.1", 0, kPatience)[0];
    ASSERT_EQ(bind(holder.get(), any.get(), any.size()), 0);
    udp_port = std::to_string(Address::local_end(holder.get()).value().port());
  }

  void start_discoverable(std::vector<std::string> flags = {}) {
    holder.reset();
    flags.insert(flags.end(), {"--discovery-port", udp_port});
    start_pool(flags);
    discovery.emplace("DSCUDA_DISCOVERY", "localhost@" + udp_port);
  }

  UniqueFd holder{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  std::string udp_port;
  std::optional<ScopedVariable> discovery;
};

TEST_F(Pool, IsDiscoveredWhenNotNamed) {
  ASSERT_EQ(ctl({"keygen"}).status, 0);
  start_discoverable({"--credentials", dir / "config/dscuda"});
  const Environment unset{{"DSCUDA_SERVER", std::nullopt}};
  const std::string alias = "localhost@" + std::to_string(daemon->port());
  EXPECT_EQ(listing("nodes", unset).size(), 2U);
  EXPECT_EQ(listing("nodes", {{"DSCUDA_SERVER", alias}}).size(), 1U);
  EXPECT_EQ(listing("nodes", {{"DSCUDA_SERVER", alias + " auto"}}).size(), 2U);
  EXPECT_EQ(listing("nodes", {{"DSCUDA_SERVER", alias}, {"DSCUDA_SERVER_SPARE", other->server()}}).size(),
            2U);
  EXPECT_TRUE(ends_with(begin({"doctor"}, unset).wait(), 0, "discovery found 2 daemons"));
}

TEST_F(Pool, AJobIsFoundBeyondTheNamedDaemons) {
  start_discoverable();
  const Environment first_only{{"DSCUDA_SERVER", daemon->server()}};
  MockClient job(*other);
  EXPECT_EQ(listing("jobs", first_only)[0]["servers"][0]["server"], other->server());
  Subprocess migrate = begin({"migrate", "job"}, first_only);
  job.leave_for(daemon->server());
  EXPECT_TRUE(ends_with(migrate.wait(), 0, "from " + other->server()));
}

TEST_F(Pool, ATakenDiscoveryPortIsOnlyAWarning) {
  holder.reset(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const Address all = Address::resolve("127.255.255.255", std::stoi(udp_port), kPatience)[0];
  ASSERT_EQ(bind(holder.get(), all.get(), all.size()), 0);
  start({"--discovery-port", udp_port});
  EXPECT_TRUE(contains(daemon->log(), "discovery is off"));
  Lane lane = open_job();
  EXPECT_TRUE(echoes(lane));
}

TEST_F(Pool, NodesShowsWhatIsKnownAndNoMore) {
  start_pool({"--emulate", "2", "--max-jobs", "1"});
  const MockClient job(*daemon, "job", 1);
  const auto nodes = listing("nodes");
  EXPECT_EQ(nodes[0]["state"], "full");
  EXPECT_EQ(nodes[1]["state"], "ready");
  EXPECT_NE(nodes[0]["id"], nodes[1]["id"]);
  EXPECT_EQ(nodes[0]["gpus"][0]["jobs"], 0);
  EXPECT_EQ(nodes[0]["gpus"][1]["jobs"], 1);
  EXPECT_EQ(nodes[0]["gpus"][0]["free_memory_bytes"], kGiB);
  EXPECT_TRUE(nodes[0]["gpus"][0].at("load_percent").is_null());
}

TEST_F(Pool, TopFollowsTheLivingWhenPiped) {
  start_pool();
  const Outcome once = begin({"top", "--once", "--json"}).wait();
  EXPECT_EQ(nlohmann::json::parse(once.out)["nodes"].size(), 2U);
  other->process().signal(SIGSTOP);
  Subprocess top = begin({"top", "--interval", "0.1"});
  ASSERT_TRUE(top.await_output(daemon->server()));
  const MockClient job(*daemon, "newcomer");
  EXPECT_TRUE(top.await_output("newcomer"));
  EXPECT_TRUE(contains(top.err(), std::to_string(other->port())));
  EXPECT_FALSE(contains(top.out(), "\033"));
}

TEST_F(Pool, ATerminalIsUpdatedInPlace) {
  const UniqueFd terminal(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (!terminal || unlockpt(terminal.get()) != 0) GTEST_SKIP() << "this machine has no pseudo-terminals";
  const std::string path = ptsname(terminal.get());
  const UniqueFd kept_open(::open(path.c_str(), O_RDWR | O_NOCTTY | O_CLOEXEC));
  std::string screen;
  const auto shows = [&](const std::string& text) {
    return eventually([&] {
      char chunk[4096];
      if (await_socket(terminal.get(), POLLIN, {}))
        screen.append(chunk, std::max<ssize_t>(::read(terminal.get(), chunk, sizeof chunk), 0));
      return screen.find(text) != std::string::npos;
    });
  };
  const auto on_terminal = [&](const std::string& words) {
    return Subprocess({"sh", "-c", "exec \"$0\" " + words + " >\"$1\" 2>&1", bin_path("dscudactl"), path});
  };
  start_pool();
  MockClient job(*daemon);
  const Subprocess migrate = on_terminal("migrate job");
  job.report(job.next_order().id, Phase::COPYING, "lab4:0");
  EXPECT_TRUE(shows("\r" + daemon->server() + " -> lab4:0: 3.0 MiB copied")) << screen;
  const Subprocess top = on_terminal("top");
  EXPECT_TRUE(shows("\033[HSERVER") && shows("->lab4:0")) << screen;
}

TEST(GpuMonitor, MatchesGpusByUuid) {
  const GpuDescription known{.uuid = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 255}};
  const daemon::GpuMonitor monitor({{.uuid = {9}}, known}, data_path("libfake_nvml.so"));
  ASSERT_TRUE(eventually([&] { return monitor.usage()[1].free_memory == 600; }));
  EXPECT_EQ(monitor.usage()[1].load_percent, 35);
  EXPECT_EQ(monitor.usage()[0].free_memory, -1);
  EXPECT_EQ(monitor.usage()[0].load_percent, -1);
}

TEST(GpuMonitor, KnowsNothingWithoutTheLibrary) {
  const daemon::GpuMonitor monitor({{.total_memory = kGiB}}, data_path("missing.so"));
  EXPECT_EQ(monitor.usage()[0].free_memory, -1);
  EXPECT_EQ(monitor.usage()[0].load_percent, -1);
}

}  // namespace
}  // namespace dscuda::test
