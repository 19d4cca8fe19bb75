// The life of servers and jobs.
#include <csignal>
#include <thread>

#include "tests/daemon/fixture.h"

namespace dscuda::test {
namespace {

using Jobs = DaemonFixture;

TEST_F(Jobs, EveryGpuIsDescribedAndKeptWarm) {
  start({"--emulate", "3"});
  const std::vector<GpuDescription> gpus = describe_node(server());
  ASSERT_EQ(gpus.size(), 3U);
  EXPECT_EQ(gpus[2].name, "Echo 2");
  EXPECT_EQ(gpus[2].uuid[0], 7);
  EXPECT_EQ(gpus[2].attributes, (std::vector{0, 1024, -1}));
  EXPECT_EQ(daemon->server_pids().size(), 3U);
  EXPECT_TRUE(contains(daemon->log(), "EMULATING"));
  EXPECT_TRUE(fails([&] { admit_job(server(3), {"job"}); }, ErrorKind::failed, "no GPU 3"));
}

TEST_F(Jobs, TakeTheWarmServerWhichIsReplacedAndNeverReused) {
  start();
  const std::vector<pid_t> warm = daemon->server_pids();
  {
    Lane lane = open_job();
    EXPECT_TRUE(echoes(lane, std::string(Lane::kMaxFrameBytes, 'x')));
    EXPECT_EQ(daemon->job_server_pids(), warm);
    EXPECT_TRUE(eventually([&] { return daemon->server_pids().size() == 2; }));
  }
  EXPECT_TRUE(logs("has ended"));
  EXPECT_FALSE(process_exists(warm.at(0)));
}

TEST_F(Jobs, OpenEachLaneOnceInAnyOrder) {
  start();
  const auto ticket = admit_job(server(), JobIdentity::of_this_process());
  Lane first = ticket->open_lane(0);
  for (unsigned i = 1; i < kOrderLane; ++i) EXPECT_TRUE(echoes(first, "lane " + std::to_string(i)));
  for (unsigned i = kOrderLane - 1; i > 0; --i) {
    Lane lane = ticket->open_lane(i);
    EXPECT_TRUE(echoes(lane));
  }
  for (const unsigned index : {0U, 5U, kMaxLanes}) {
    EXPECT_TRUE(fails([&] { ticket->open_lane(index); }, ErrorKind::disconnected, "opened before"));
  }
  EXPECT_TRUE(echoes(first));
}

TEST_F(Jobs, APeerTicketOpensPeerLanesAndNoOther) {
  start();
  const auto ticket = admit_job(server(), {"job"});
  Lane first = ticket->open_lane(0);
  const PeerAccess access = ticket->peer_access();
  const auto open = [&](unsigned index) { return connect_lane(access.daemon, access.ticket, index); };
  for (const unsigned index : {1U, kOrderLane}) {
    EXPECT_TRUE(fails([&] { open(index); }, ErrorKind::disconnected, "has ended"));
  }
  for (int round = 0; round < 3; ++round) {
    std::vector<Lane> peers;
    while (peers.size() < kMaxPeerLanes) EXPECT_TRUE(echoes(peers.emplace_back(open(kPeerLane))));
    if (round > 0) continue;
    Lane extra = open(kPeerLane);
    EXPECT_TRUE(is_cut(extra));
  }
  EXPECT_TRUE(echoes(first));
}

TEST_F(Jobs, ManyStartTogether) {
  start();
  std::vector<std::thread> clients(24);
  for (std::thread& client : clients) {
    client = std::thread([&] {
      Lane lane = open_job();
      EXPECT_TRUE(echoes(lane));
    });
  }
  for (std::thread& client : clients) client.join();
  EXPECT_TRUE(eventually([&] { return daemon->job_server_pids().empty(); }));
}

TEST_F(Jobs, AreRefusedPastTheLimit) {
  start({"--max-jobs", "1"});
  Lane lane = open_job();
  EXPECT_TRUE(fails([&] { open_job(); }, ErrorKind::overloaded, "limit of 1 jobs"));
  lane.shut_down();
  ASSERT_TRUE(logs("has ended"));
  lane = open_job();
  EXPECT_TRUE(echoes(lane));
}

TEST_F(Jobs, ACrashIsLoggedAndHarmsNoOther) {
  start();
  Lane victim = open_job("victim");
  Lane other = open_job("other");
  kill(daemon->job_server_pids().at(0), SIGKILL);
  EXPECT_TRUE(is_cut(victim));
  EXPECT_TRUE(logs("died of signal 9"));
  EXPECT_TRUE(echoes(other));
}

TEST_F(Jobs, AHungServerIsKilledWhenItsClientGoes) {
  start();
  {
    Lane lane = open_job();
    EXPECT_TRUE(echoes(lane, "hang"));
  }
  EXPECT_TRUE(logs("outlived its client"));
  EXPECT_TRUE(eventually([&] { return daemon->job_server_pids().empty(); }));
}

TEST_F(Jobs, AServerWhoseClientNeverComesIsKilledButAQuietJobIsKept) {
  start();
  Lane quiet = open_job();
  const auto ticket = admit_job(server(), {"absent"});
  EXPECT_TRUE(logs("never connected"));
  EXPECT_TRUE(fails([&] { ticket->open_lane(0); }, ErrorKind::disconnected, "has ended"));
  EXPECT_TRUE(echoes(quiet));
}

TEST_F(Jobs, APeerThatStopsReadingIsNotMistakenForALostOne) {
  start();
  Lane lane = open_job();
  constexpr int kFrames = 16;
  std::string frame(Lane::kMaxFrameBytes, 'x');
  std::thread sender([&lane, frame] {
    for (int i = 0; i < kFrames; ++i) lane.send(std::as_bytes(std::span(frame)));
  });
  // The echoes go unread, so both windows close.
  std::this_thread::sleep_for(kClientSilenceLimit + std::chrono::seconds(8));
  for (int i = 0; i < kFrames; ++i) lane.receive(std::as_writable_bytes(std::span(frame)));
  sender.join();
  EXPECT_TRUE(echoes(lane));
}

TEST_F(Jobs, LearnWhyNoServerStartsAndTheDaemonRecovers) {
  start({}, {{"ECHO_SERVER_FAILS_IF", dir / "obstacle"}});
  write_file(dir / "obstacle", "");
  kill(daemon->server_pids().at(0), SIGKILL);
  ASSERT_TRUE(logs("died of signal 9"));
  EXPECT_TRUE(fails([&] { open_job(); }, ErrorKind::failed, "no driver was found"));
  std::filesystem::remove(dir / "obstacle");
  Lane lane = open_job();
  EXPECT_TRUE(echoes(lane));
}

TEST_F(Jobs, EndWithTheDaemonHoweverItEnds) {
  for (const int signal : {SIGTERM, SIGINT, SIGKILL}) {
    start();
    Lane lane = open_job();
    EXPECT_TRUE(echoes(lane, "hang"));
    const std::vector<pid_t> servers = daemon->server_pids();
    daemon->process().signal(signal);
    EXPECT_EQ(daemon->process().wait().status, signal == SIGKILL ? 128 + SIGKILL : 0);
    EXPECT_TRUE(is_cut(lane));
    for (const pid_t pid : servers) EXPECT_TRUE(eventually([&] { return !process_exists(pid); }));
  }
}

TEST_F(Jobs, GetAModuleCache) {
  start({"--module-cache-size", "3M"});
  Lane lane = open_job();
  EXPECT_TRUE(echoes(lane, "cache"));
  EXPECT_EQ(read_file(daemon->state_dir() / "modules/local/limit"), "3145728");
}

TEST_F(Jobs, CannotForgeLogLines) {
  start();
  admit_job(server(), {"job", "a\nb\x1b{}"});
  EXPECT_TRUE(logs("a\\x0ab\\x1b{}"));
  EXPECT_TRUE(fails([&] { open_job("a\nb"); }, ErrorKind::failed, "job id"));
}

TEST_F(Jobs, AnIdleDaemonNeverWakes) {
  start();
  const std::string status = "/proc/" + std::to_string(daemon->pid()) + "/status";
  const auto switches = [&] {
    const std::string text = read_file(status);
    return text.substr(text.find("voluntary_ctxt_switches"));
  };
  open_job();
  EXPECT_TRUE(eventually([&] {
    const std::string before = switches();
    std::this_thread::sleep_for(std::chrono::milliseconds(2200));
    return switches() == before && contains(read_file(status), "sleeping");
  }));
}

}  // namespace
}  // namespace dscuda::test
