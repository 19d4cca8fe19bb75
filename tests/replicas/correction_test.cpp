// Transient faults never reach the program.
#include "tests/replicas/replicas.h"

namespace dscuda::test {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string kBothKinds = "transfer=0.03,memory=0.03,seed=1";

using Correction = Replicas;

TEST_F(Correction, SoundReplicasAgreeInSilence) {
  const Finished job = run("A,B", {"stateful"});
  expect_passed(job);
  EXPECT_EQ(occurrences(job.err, "dscuda:"), occurrences(job.err, "is an emulated device"));
  for (const char* key : {"mismatches", "replays", "repairs", "unverified_steps", "retired_replicas"})
    EXPECT_EQ(job.report.at(key), 0) << key;
}

TEST_F(Correction, FreshAllocationsAreZero) {
  expect_passed(run("A,B", {"scenarios", "fresh_memory", "3"}));
  inject("transfer=0.3,seed=1");
  expect_corrected(run("X,A", {"scenarios", "fresh_memory", "10"}));
}

TEST_F(Correction, OnlyOneReplicaSendsTheBytes) {
  const Finished alone = run("A", {"scenarios", "large_uploads", "16"});
  const Finished three = run("A,B,A", {"scenarios", "large_uploads", "16"});
  expect_passed(three);
  EXPECT_GE(alone.report.at("bytes_received"), 8 << 20);
  EXPECT_LE(three.report.at("bytes_received"), alone.report.at("bytes_received") * 102 / 100);
}

TEST_F(Correction, MolecularDynamicsDivergesAloneAndIsExactWhenReplicated) {
  inject("transfer=0.005,memory=0.005,seed=1");
  const std::vector<std::string> command = {bin_path("dscuda-md"), "64", "1000"};
  const Finished clean = run("A", command);
  expect_passed(clean);
  const std::size_t at = clean.out.find("step 1000 ");
  const std::string last_step = clean.out.substr(at, clean.out.find('\n', at) - at);

  const Finished unprotected = run("X", command);
  EXPECT_THAT(unprotected.out, HasSubstr("step 1000 "));
  EXPECT_THAT(unprotected.out, Not(HasSubstr(last_step)));

  for (const char* servers : {"X,A", "A,X", "X,Y"}) {
    SCOPED_TRACE(servers);
    const Finished replicated = run(servers, command);
    expect_corrected(replicated);
    EXPECT_TRUE(replicated.out == clean.out);
  }
}

TEST_F(Correction, FaultyDaemonAnnouncesItself) {
  inject("transfer=0.001,seed=1");
  EXPECT_TRUE(run("X", {"scenarios", "steps", "1"}).said({"inject"}));
}

TEST_F(Correction, FaultsCanBeConfinedToOneGpu) {
  if (backend() != Backend::emulated) GTEST_SKIP() << "it needs two GPUs";
  inject("memory=0.2,seed=1,gpu=1");
  expect_passed(run("X", {"scenarios", "steps", "100"}));
  EXPECT_THAT(run("Y", {"scenarios", "steps", "100"}).out, HasSubstr("WRONG"));
}

TEST_F(Correction, OneGpuNamedTwiceGivesRedundancyInTime) {
  inject("transfer=0.02,memory=0.02,seed=1");
  const Finished job = run("X,X", {"stateful", "200"});
  expect_corrected(job);
  EXPECT_EQ(job.report.at("retired_replicas"), 0);
}

struct Fault {
  std::string name, setting;

  friend std::ostream& operator<<(std::ostream& out, const Fault& fault) { return out << fault.setting; }
};

class Stateful : public Replicas, public testing::WithParamInterface<std::tuple<Fault, std::string>> {};

TEST_P(Stateful, FailsAloneAndPassesReplicated) {
  const auto& [fault, servers] = GetParam();
  inject(fault.setting + ",seed=1");
  EXPECT_EQ(run("X", {"stateful", "300"}).status, 1);
  const Finished job = run(servers, {"stateful", "300"});
  expect_corrected(job);
  EXPECT_TRUE(job.said({"transient fault", name_of("X")}));
  EXPECT_FALSE(job.said({"transient fault", name_of("A")}));
}

INSTANTIATE_TEST_SUITE_P(
    Under, Stateful,
    testing::Combine(testing::Values(Fault{"Transfer", "transfer=0.03"}, Fault{"Memory", "memory=0.02"},
                                     Fault{"ManyBits", "transfer=0.02,memory=0.02,bits=7"}),
                     testing::Values("X,A", "A,X")),
    [](const auto& info) {
      return std::get<0>(info.param).name + (std::get<1>(info.param) == "X,A" ? "InFirst" : "InSecond");
    });

// The parameter is DSCUDA_SERVER.
class Pair : public Replicas, public testing::WithParamInterface<std::string> {};

TEST_P(Pair, DamageThatLiesInMemoryEntersNoCheckpoint) {
  inject("memory=0.03,seed=1");
  const Finished job = run(GetParam(), {"scenarios", "latent", "300"}, {{"DSCUDA_CP_PERIOD", "0.03"}});
  expect_corrected(job);
  EXPECT_GE(job.report.at("checkpoints"), 3);
}

TEST_P(Pair, DamageIsCorrectedManyReadBacksLater) {
  inject("memory=0.02,seed=1");
  expect_corrected(run(GetParam(), {"scenarios", "latent", "200"}));
}

TEST_P(Pair, CrashedReplicaIsRebuiltOnAFreshServer) {
  inject("memory=0.05,seed=1");
  const Finished job = run(GetParam(), {"scenarios", "pointers", "200"});
  expect_corrected(job);
  EXPECT_EQ(job.report.at("retired_replicas"), 0);
  EXPECT_GT(occurrences(site().faulty_daemon().log(), ") starts"), 1);
}

TEST_P(Pair, ReplayRepeatsNoPrintfOrCallback) {
  inject("memory=0.04,seed=1");
  const Finished job = run(GetParam(), {"scenarios", "effects", "100"});
  expect_corrected(job);
  EXPECT_GT(job.report.at("replays"), 0);
  for (int step = 0; step < 100; ++step) {
    for (const char* who : {"device ", "host "})
      EXPECT_EQ(occurrences(job.out, who + std::to_string(step) + "\n"), 1) << who << step;
  }
}

INSTANTIATE_TEST_SUITE_P(Of, Pair, testing::Values("X,A", "A,X"), name_of_servers);

class Trio : public Pair {};

TEST_P(Trio, MajorityRepairsWithoutReplay) {
  inject(kBothKinds);
  const Finished job = run(GetParam(), {"scenarios", "steps", "300"});
  expect_corrected(job);
  EXPECT_TRUE(job.said({"transient fault", name_of("X")}));
  EXPECT_GT(job.report.at("repairs"), 0);
  EXPECT_EQ(job.report.at("replays"), 0);
}

TEST_P(Trio, StatefulPasses) {
  inject(kBothKinds);
  expect_corrected(run(GetParam(), {"stateful", "200"}));
}

INSTANTIATE_TEST_SUITE_P(Of, Trio, testing::Values("X,A,B", "A,X,B", "A,B,X"), name_of_servers);

// The parameter is the seed of both the calls and the faults.
class RandomCalls : public Replicas, public testing::WithParamInterface<int> {
 protected:
  static std::string seed() { return std::to_string(GetParam()); }
  static std::vector<std::string> command() { return {"random_calls", seed(), "600"}; }
};

TEST_P(RandomCalls, MatchTheModelWithoutFaults) {
  expect_passed(run("A", command()));
  const Finished job = run("A,B", command(), {{"DSCUDA_CP_PERIOD", "0.02"}});
  expect_passed(job);
  EXPECT_EQ(job.report.at("mismatches"), 0);
}

TEST_P(RandomCalls, MatchTheModelUnderFaultsOnlyWhenReplicated) {
  inject("transfer=0.02,memory=0.03,seed=" + seed() + ",bits=" + std::to_string(1 + GetParam() % 3));
  EXPECT_NE(run("X", command()).status, 0);
  const char* period = GetParam() % 2 ? "60" : "0.02";
  for (const char* servers : {"X,A", "A,X", "X,Y", "A,X,B"}) {
    SCOPED_TRACE(servers);
    expect_corrected(run(servers, command(), {{"DSCUDA_CP_PERIOD", period}}));
    if (HasFailure()) break;
  }
}

INSTANTIATE_TEST_SUITE_P(Seed, RandomCalls, testing::Range(1, 7), testing::PrintToStringParamName());

}  // namespace
}  // namespace dscuda::test
