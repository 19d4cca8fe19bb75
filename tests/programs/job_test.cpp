// A job seen from outside: what it sends, and what happens when it or its server fails.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>
#include <thread>

#include "tests/common/break_proxy.h"
#include "tests/programs/site.h"

namespace dscuda::test {
namespace {

using namespace std::chrono_literals;
using testing::ContainsRegex;
using testing::HasSubstr;

constexpr int kCudaFailed = 3;  // The subject's exit status.
constexpr auto kHang = 30s;     // A wait this long counts as one.
const std::string kForever = "1000";

class Job : public testing::Test {
 protected:
  void SetUp() override {
    if (backend() == Backend::local) GTEST_SKIP() << "there is no server";
  }

  Site& site() { return site_ ? *site_ : site_.emplace(); }

  Subprocess start(const std::vector<std::string>& arguments, const Environment& environment = {}) {
    return site().start(test_program("subject"), arguments, environment);
  }

  // Waits for `job`, which was started last, to be under way.
  pid_t server_of(Subprocess& job) {
    if (!job.await_output("ready\n"))
      throw std::runtime_error("the job did not start: " + describe(job.wait(0s)));
    const std::vector<pid_t> servers = site().daemon().job_server_pids();
    if (servers.empty()) throw std::runtime_error("the job has no server:\n" + site().daemon().log());
    return servers.back();
  }

  static void expect_done(const Outcome& outcome) {
    EXPECT_EQ(outcome.status, 0) << describe(outcome);
    EXPECT_EQ(outcome.out, "ready\ndone\n");
  }

  static void expect_gone(pid_t server) {
    EXPECT_TRUE(eventually([&] { return !process_exists(server); }, kHang)) << "the job's server remains";
  }

  static void expect_told_of_failure(const Outcome& outcome) {
    EXPECT_EQ(outcome.status, kCudaFailed) << describe(outcome);
    EXPECT_THAT(outcome.out, HasSubstr("cudaError"));
    EXPECT_THAT(outcome.err, ContainsRegex("dscuda: [^\n]*127\\.0\\.0\\.1"));
  }

  nlohmann::json report_of(const std::vector<std::string>& arguments) {
    const TempDir folder;
    expect_done(start(arguments, {{"DSCUDA_REPORT", folder / "report.json"}}).wait());
    return nlohmann::json::parse(read_file(folder / "report.json"));
  }

  // Uploading a module takes a round trip, which only the first run on a daemon makes.
  void warm_module_cache() { expect_done(start({"steps", "1"}).wait()); }

  std::optional<Site> site_;
};

int growth(const nlohmann::json& before, const nlohmann::json& after, const char* key) {
  return after.at(key).get<int>() - before.at(key).get<int>();
}

TEST_F(Job, DaemonWithNoStackLimitServesACrowdedProgram) {
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_STACK, &usual), 0);
  const rlimit none{RLIM_INFINITY, usual.rlim_max};
  if (setrlimit(RLIMIT_STACK, &none) != 0) GTEST_SKIP() << "the stack has a hard limit";
  site();
  ASSERT_EQ(setrlimit(RLIMIT_STACK, &usual), 0);
  const Outcome outcome =
      site().start(test_program("memory"), {"managed_variable_in_a_crowded_address_space"}).wait();
  EXPECT_EQ(outcome.status, 0) << describe(outcome);
}

TEST_F(Job, SecondRunUploadsNoModule) {
  EXPECT_EQ(report_of({"steps", "1"}).at("modules_uploaded"), 1);
  EXPECT_EQ(report_of({"steps", "1"}).at("modules_uploaded"), 0);
}

TEST_F(Job, QueuedLaunchesTakeNoRoundTrip) {
  warm_module_cache();
  const nlohmann::json few = report_of({"queue", "10"}), many = report_of({"queue", "5010"});
  EXPECT_EQ(growth(few, many, "launches"), 5000);
  EXPECT_EQ(growth(few, many, "round_trips"), 0);
}

TEST_F(Job, LaunchAndReadBackTakeOneRoundTrip) {
  warm_module_cache();
  const nlohmann::json few = report_of({"steps", "10"}), many = report_of({"steps", "210"});
  EXPECT_EQ(growth(few, many, "launches"), 200);
  EXPECT_EQ(growth(few, many, "round_trips"), 200);
}

TEST_F(Job, ReportHasEveryFixedKey) {
  const nlohmann::json report = report_of({"steps", "1"});
  for (const char* key :
       {"mismatches", "replays", "migrations", "failovers", "sliced_launches", "split_launches"}) {
    EXPECT_TRUE(report.at(key).is_number_integer()) << key;
    EXPECT_EQ(report.at(key), 0) << key;
  }
}

TEST_F(Job, GraphKeepsItsSharedMemoryWhenTheLimitDrops) { expect_done(start({"lower"}).wait()); }

TEST_F(Job, DestroyingAStreamEndsItsCapture) { expect_done(start({"abandon"}).wait()); }

TEST_F(Job, LoadingALibraryTerminatesItsLog) { expect_done(start({"log"}).wait()); }

TEST_F(Job, LongKernelIsNotALostServer) { expect_done(start({"kernel", "9"}).wait()); }

TEST_F(Job, NoDaemonGivesAClearMessage) {
  site().daemon().process().signal(SIGTERM);
  site().daemon().process().wait();
  const Outcome outcome = start({"steps", "1"}).wait(kHang);
  expect_told_of_failure(outcome);
  EXPECT_THAT(outcome.err, HasSubstr("dscudad"));
}

TEST_F(Job, StoppedDaemonGivesAClearMessage) {
  site().daemon().process().signal(SIGSTOP);
  expect_told_of_failure(start({"steps", "1"}).wait(kHang));
}

TEST_F(Job, ServerEndsWithItsProgram) {
  Subprocess job = start({"idle"});
  const pid_t server = server_of(job);
  job.signal(SIGUSR1);
  expect_done(job.wait());
  expect_gone(server);
}

// As after Ctrl-Z, or at a debugger's breakpoint.
TEST_F(Job, SuspendedClientHarmsNoOtherAndCarriesOn) {
  Subprocess job = start({"steps"});
  server_of(job);
  job.signal(SIGSTOP);
  expect_done(start({"steps", "20"}).wait());
  std::this_thread::sleep_for(8s);
  job.signal(SIGCONT);
  job.signal(SIGUSR1);
  expect_done(job.wait());
}

TEST_F(Job, CrashedOrFaultingClientHarmsNoOther) {
  Subprocess bystander = start({"steps"});
  const std::vector<pid_t> only_bystander = {server_of(bystander)};
  EXPECT_EQ(start({"crash", kForever}).wait().status, 128 + SIGSEGV);
  EXPECT_EQ(start({"fault"}).wait().out, "ready\ncudaErrorIllegalAddress\n");
  EXPECT_TRUE(eventually([&] { return site().daemon().job_server_pids() == only_bystander; }, kHang));
  bystander.signal(SIGUSR1);
  expect_done(bystander.wait());
}

TEST_F(Job, EncryptedEndToEnd) {
  const TempDir folder;
  const std::string keys = folder / "keys";
  const Outcome keygen = run({bin_path("dscudactl"), "keygen", "--dir", keys});
  ASSERT_EQ(keygen.status, 0) << describe(keygen);
  site_.emplace(Mode{.daemon_flags = {"--credentials", keys},
                     .servers = "A",
                     .client_environment = {{"DSCUDA_CREDENTIALS", keys}}});
  expect_done(start({"steps", "50"}).wait());
  EXPECT_EQ(site().start(test_program("copies"), {"large_pageable"}).wait().out, "PASS large_pageable\n");
  expect_told_of_failure(start({"steps", "1"}, {{"DSCUDA_CREDENTIALS", std::nullopt}}).wait(kHang));
}

TEST_F(Job, BadPatienceIsNamed) {
  for (const char* value : {"0", "-1", "2.5", "3601", "long"}) {
    const Outcome outcome = start({"steps", "1"}, {{"DSCUDA_PATIENCE", value}}).wait(kHang);
    EXPECT_EQ(outcome.status, kCudaFailed) << describe(outcome);
    EXPECT_THAT(outcome.err, HasSubstr("DSCUDA_PATIENCE is '" + std::string(value) + "'"));
  }
}

TEST_F(Job, KilledClientIsNotWaitedForOnADirectRoute) {
  Subprocess job = start({"kernel", kForever}, {{"DSCUDA_PATIENCE", kForever}});
  const pid_t server = server_of(job);
  job.signal(SIGKILL);
  expect_gone(server);
}

// The job reaches its daemon through a proxy. The parameter says whether its lanes are encrypted.
class TunnelledJob : public Job, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    Job::SetUp();
    if (IsSkipped()) return;
    if (GetParam()) {
      const std::string keys = folder_ / "keys";
      ASSERT_EQ(run({bin_path("dscudactl"), "keygen", "--dir", keys}).status, 0);
      site_.emplace(Mode{.daemon_flags = {"--credentials", keys},
                         .servers = "A",
                         .client_environment = {{"DSCUDA_CREDENTIALS", keys}}});
    }
    proxy_.emplace(site().daemon().port());
  }

  Environment tunnel(const std::optional<std::string>& patience) const {
    return {{"DSCUDA_SERVER", "127.0.0.1@" + std::to_string(proxy_->port())}, {"DSCUDA_PATIENCE", patience}};
  }

  void await_traffic(std::uint64_t bytes) {
    const std::uint64_t goal = proxy_->relayed_bytes() + bytes;
    ASSERT_TRUE(eventually([&] { return proxy_->relayed_bytes() >= goal; }, kHang));
  }

  // Each kind of break, with `bytes` of progress around it.
  void break_in_every_way(std::uint64_t bytes) {
    await_traffic(bytes);
    proxy_->reset_all();
    await_traffic(bytes);
    proxy_->close_all();
    for (const auto outage : {&BreakProxy::refuse, &BreakProxy::stall}) {
      await_traffic(bytes);
      std::invoke(outage, *proxy_);
      std::this_thread::sleep_for(500ms);
      proxy_->restore();
    }
    await_traffic(bytes);
  }

  TempDir folder_;
  std::optional<BreakProxy> proxy_;
};

// The subject checks a counter after every launch, so a command that is lost or run twice fails it.
TEST_P(TunnelledJob, StepsSurviveBreaks) {
  Subprocess job = start({"steps"}, tunnel("11"));
  server_of(job);
  break_in_every_way(16 * kKiB);
  proxy_->break_at_random(1, 64 * kKiB);
  EXPECT_TRUE(eventually([&] { return proxy_->breaks() > 100 || !job.running(); }));
  job.signal(SIGUSR1);
  expect_done(job.wait());
}

TEST_P(TunnelledJob, EndlessTrafficSurvivesBreaks) {
  for (const std::string action : {"flood", "upload", "download"}) {
    Subprocess job = start({action}, tunnel("11"));
    server_of(job);
    break_in_every_way(action == "flood" ? 256 * kKiB : 48 * kMiB);
    EXPECT_TRUE(job.running()) << action << ": " << job.err();
  }
}

TEST_P(TunnelledJob, StripedCopiesAreExactThroughBreaks) {
  Subprocess job = site().start(test_program("copies"), {"large_pageable"}, tunnel("30"));
  await_traffic(kMiB);
  proxy_->break_at_random(2, 16 * kMiB);
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.out, "PASS large_pageable\n") << describe(outcome);
  EXPECT_GT(proxy_->breaks(), 10U);
}

TEST_P(TunnelledJob, ExitEndsTheServerWithoutAWait) {
  Subprocess job = start({"idle"}, tunnel(kForever));
  const pid_t server = server_of(job);
  job.signal(SIGUSR1);
  expect_done(job.wait());
  expect_gone(server);
}

TEST_P(TunnelledJob, LastingBreakEndsBothEnds) {
  for (const auto outage : {&BreakProxy::refuse, &BreakProxy::stall}) {
    Subprocess job = start({"steps"}, tunnel(std::nullopt));
    const pid_t server = server_of(job);
    std::invoke(outage, *proxy_);
    expect_told_of_failure(job.wait(kHang));
    proxy_->close_all();
    expect_gone(server);
    proxy_->restore();
  }
}

INSTANTIATE_TEST_SUITE_P(PlainAndEncrypted, TunnelledJob, testing::Bool());

// In a network namespace whose one link can go down, so that no kernel answers for either end.
class PartitionedJob : public Job {
 protected:
  void SetUp() override {
    Job::SetUp();
    if (IsSkipped()) return;
    if (unshare(CLONE_NEWNET) != 0)
      GTEST_SKIP() << "cannot make a network namespace: " << std::strerror(errno);
    set_link(IFF_UP);
  }

  void TearDown() override { setns(home_.get(), CLONE_NEWNET); }

  static void set_link(short flags) {
    ifreq link{{"lo"}};
    link.ifr_flags = flags;
    const UniqueFd socket(::socket(AF_INET, SOCK_DGRAM, 0));
    ASSERT_EQ(ioctl(socket.get(), SIOCSIFFLAGS, &link), 0) << std::strerror(errno);
  }

 private:
  UniqueFd home_{::open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)};
};

TEST_F(PartitionedJob, PatienceOutlastsTheBreak) {
  Subprocess job = start({"steps"}, {{"DSCUDA_PATIENCE", "20"}});
  server_of(job);
  set_link(0);
  std::this_thread::sleep_for(8s);
  set_link(IFF_UP);
  job.signal(SIGUSR1);
  expect_done(job.wait());
}

TEST_F(PartitionedJob, BothEndsGiveUp) {
  Subprocess busy = start({"steps"});
  const pid_t busy_server = server_of(busy);
  Subprocess waiting = start({"kernel", kForever});
  const pid_t waiting_server = server_of(waiting);
  set_link(0);
  expect_told_of_failure(busy.wait(kHang));
  expect_told_of_failure(waiting.wait(kHang));
  expect_gone(busy_server);
  expect_gone(waiting_server);
}

// The parameter is what the subject is doing when the blow falls.
class InterruptedJob : public Job, public testing::WithParamInterface<std::string> {
 protected:
  Subprocess start_activity() { return start({GetParam(), GetParam() == "kernel" ? kForever : "0"}); }

  static void expect_loss_reported(Subprocess& job) {
    if (GetParam() == "idle") job.signal(SIGUSR1);
    expect_told_of_failure(job.wait(kHang));
  }
};

TEST_P(InterruptedJob, KilledServerIsAnErrorForItsJobAlone) {
  Subprocess bystander = start({"steps"});
  server_of(bystander);
  Subprocess job = start_activity();
  const pid_t server = server_of(job);
  kill(server, SIGKILL);
  expect_gone(server);
  expect_loss_reported(job);
  bystander.signal(SIGUSR1);
  expect_done(bystander.wait());
}

TEST_P(InterruptedJob, StoppedServerIsAnError) {
  Subprocess job = start_activity();
  const pid_t server = server_of(job);
  kill(server, SIGSTOP);
  const std::string stat = "/proc/" + std::to_string(server) + "/stat";
  EXPECT_TRUE(eventually([&] { return read_file(stat).find(") T ") != std::string::npos; }));
  expect_loss_reported(job);
  kill(server, SIGCONT);
  expect_gone(server);
}

TEST_P(InterruptedJob, KilledDaemonIsAnErrorAndLeavesNoServer) {
  Subprocess job = start_activity();
  server_of(job);
  const std::vector<pid_t> servers = site().daemon().server_pids();
  site().daemon().process().signal(SIGKILL);
  for (const pid_t server : servers) expect_gone(server);
  expect_loss_reported(job);
}

TEST_P(InterruptedJob, KilledClientFreesItsServer) {
  Subprocess job = start_activity();
  const pid_t server = server_of(job);
  expect_done(start({"steps", "20"}).wait());
  job.signal(SIGKILL);
  expect_gone(server);
  expect_done(start({"steps", "1"}).wait());
}

INSTANTIATE_TEST_SUITE_P(During, InterruptedJob,
                         testing::Values("steps", "kernel", "flood", "upload", "download", "idle"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace dscuda::test
