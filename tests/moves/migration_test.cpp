// Jobs moved by dscudactl between daemons on this machine.
#include <sys/resource.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>

#include "tests/moves/pool.h"

namespace dscuda::test {
namespace {

using testing::HasSubstr;

constexpr int kStayed = 5;  // The exit status of dscudactl.

class Migration : public Pool {
 protected:
  void expect_moved(int to) {
    const Outcome outcome = migrate(to);
    ASSERT_EQ(outcome.status, 0) << describe(outcome);
  }

  // The job must be none the worse, and the target must be left with nothing.
  void expect_refused(const Outcome& outcome, const std::string& reason) {
    EXPECT_EQ(outcome.status, kStayed);
    EXPECT_THAT(outcome.err, HasSubstr(reason));
    EXPECT_TRUE(eventually([&] { return node(1).job_server_pids().empty(); }));
    const Finished done = finish();
    expect_passed(done);
    EXPECT_EQ(done.report.at("migrations"), 0);
  }
};

class MigrationDuring : public Migration, public testing::WithParamInterface<std::string> {};

TEST_P(MigrationDuring, ProgramDoesNotNotice) {
  start(traveller(GetParam()));
  for (const int to : {1, 0, 1}) expect_moved(to);
  kill_node(0);
  const Finished done = finish();
  expect_passed(done);
  EXPECT_EQ(done.report.at("migrations"), 3);
  EXPECT_EQ(done.report.at("failovers"), 0);
}

INSTANTIATE_TEST_SUITE_P(Any, MigrationDuring, kActivities, name_of_scenario);

TEST_F(Migration, StatefulSurvivesAHundredAndTheOldDaemonsDeath) {
  node(1);
  start({"stateful", "1000000000", "2"}, {}, "step 0\n");
  for (int move = 1; move <= 101 && !HasFailure(); ++move) expect_moved(move % 2);
  kill_node(0);
  const int steps = occurrences(job().out(), "step ");
  EXPECT_TRUE(job().await_output("step " + std::to_string(steps + 20) + "\n"));
  EXPECT_EQ(occurrences(job().out(), "FAIL"), 0);
}

TEST_F(Migration, CopiesOnlyWhatChangedASecondTime) {
  start(traveller("resident 256"));
  const Outcome outcome = control({"migrate", job_id(), "--to", gpu(1), "--json"});
  ASSERT_EQ(outcome.status, 0) << describe(outcome);
  const std::int64_t copied = nlohmann::json::parse(outcome.out).at("copied_bytes");
  EXPECT_GE(copied, 256 << 20);
  EXPECT_LT(copied, 300 << 20);
  expect_passed(finish());
}

TEST_F(Migration, PicksATargetItself) {
  node(1);
  start(traveller("objects"));
  EXPECT_THAT(control({"migrate", job_id()}).out, HasSubstr(gpu(1)));
  kill_node(0);
  expect_passed(finish());
}

TEST_F(Migration, ResetStartsWhereTheJobWent) {
  start(traveller("reset"));
  expect_moved(1);
  kill_node(0);
  expect_passed(finish());
}

TEST_F(Migration, AfterAResetTheFirstServerIsStillKnown) {
  start(traveller("twice"), {{"DSCUDA_AUTOVERB", "1"}});
  expect_moved(1);
  reset();
  kill_node(1);
  await_job_on(0);
  const Finished done = finish();
  expect_passed(done);
  EXPECT_EQ(done.report.at("failovers"), 1);
}

TEST_F(Migration, AResetReturnsToTheFirstServerIfTheLastIsGone) {
  start(traveller("reset"), {{"DSCUDA_AUTOVERB", "0"}, {"DSCUDA_SERVER_SPARE", gpu(1)}});
  expect_moved(1);
  node(1).process().signal(SIGSTOP);  // Its server carries on.
  const Finished done = finish();
  expect_passed(done);
  EXPECT_TRUE(done.said({"Using " + gpu(0) + " instead"}));
}

TEST_F(Migration, DevicePrintsEachLineOnce) {
  start(traveller("printing"));
  for (const int to : {1, 0, 1}) expect_moved(to);
  expect_each_line_once(finish());
}

TEST_F(Migration, ProtectedJobStillFailsOverAfterwards) {
  start(traveller("objects"), {{"DSCUDA_SERVER_SPARE", gpu(2)}, {"DSCUDA_CP_PERIOD", "0.1"}});
  expect_moved(1);
  kill_node(0);
  kill_node(1);
  const Finished done = finish();
  expect_passed(done);
  EXPECT_EQ(done.report.at("migrations"), 1);
  EXPECT_EQ(done.report.at("failovers"), 1);
}

TEST_F(Migration, OneReplicaMovesAndFaultsAreStillCorrected) {
  node(1, {"--inject-faults", "transfer=0.02,memory=0.02,seed=3"});
  start(traveller("churn"), {{"DSCUDA_SERVER", gpu(0) + "," + gpu(1)}});
  const Outcome outcome = control({"migrate", job_id(), "--from", gpu(0), "--to", gpu(2)});
  ASSERT_EQ(outcome.status, 0) << describe(outcome);
  kill_node(0);
  const int corrected = occurrences(job().err(), "transient fault");
  EXPECT_TRUE(eventually(
      [&] { return occurrences(job().err(), "transient fault") > corrected || !job().running(); }));
  const Finished done = finish();
  expect_passed(done);
  EXPECT_EQ(done.report.at("migrations"), 1);
  EXPECT_EQ(done.report.at("retired_replicas"), 0);
}

TEST_F(Migration, DrainEmptiesANode) {
  node(1);
  start(traveller("objects"));
  const Outcome outcome = control({"drain", gpu(0)});
  EXPECT_EQ(outcome.status, 0) << describe(outcome);
  kill_node(0);
  expect_passed(finish());
}

TEST_F(Migration, SigtermDrainsToASpare) {
  start(traveller("objects"), {{"DSCUDA_SERVER_SPARE", gpu(1)}});
  node(0).process().signal(SIGTERM);
  EXPECT_EQ(node(0).process().wait().status, 0);
  const Finished done = finish();
  expect_passed(done);
  EXPECT_EQ(done.report.at("migrations"), 1);
  EXPECT_EQ(done.report.at("failovers"), 0);
}

TEST_F(Migration, RefusesAStoredAddressByName) {
  start(traveller("stored_address"));
  expect_refused(migrate(1), "variable total");
}

TEST_F(Migration, RefusesAGpuThatIsNotThere) {
  start(traveller("objects"));
  expect_refused(control({"migrate", job_id(), "--to", node(1).server(9)}), "there is no");
}

TEST_F(Migration, RefusesADrainingTarget) {
  start(traveller("objects"));
  ASSERT_EQ(control({"drain", gpu(1)}).status, 0);
  expect_refused(migrate(1), "drain");
}

TEST_F(Migration, RefusesADeadTarget) {
  start(traveller("objects"));
  kill_node(1);
  expect_refused(migrate(1), "cannot reach");
}

TEST_F(Migration, SaysWhenThereIsNowhereToGo) {
  start(traveller("objects"));
  expect_refused(control({"migrate", job_id()}), "no other GPU");
}

TEST_F(Migration, TargetDiesWhileAKernelRuns) {
  start(traveller("waiting 3000"));
  node(1);
  Subprocess move(control_command({"migrate", job_id(), "--to", gpu(1)}), control_environment());
  await_job_on(1);
  kill_node(1);
  expect_refused(move.wait(), gpu(1));
}

TEST_F(Migration, OrderGoesBeforeACheckpointThatWaitsForAKernel) {
  start(traveller("waiting 60000"), {{"DSCUDA_SERVER_SPARE", gpu(1)}, {"DSCUDA_CP_PERIOD", "0.2"}});
  std::this_thread::sleep_for(std::chrono::seconds(1));
  const Subprocess move(control_command({"migrate", job_id(), "--to", gpu(1)}), control_environment());
  EXPECT_TRUE(eventually([&] { return !node(1).job_server_pids().empty(); }, kPatience / 2));
}

TEST_F(Migration, RefusesAFullTarget) {
  if (uses_real_gpu()) GTEST_SKIP() << "both daemons have the one GPU";
  start(traveller("resident 256"));
  const rlimit small{64 << 20, 64 << 20};  // An emulated GPU's memory is a file.
  std::signal(SIGXFSZ, SIG_IGN);
  node(1);
  for (const pid_t server : node(1).server_pids())
    ASSERT_EQ(prlimit(server, RLIMIT_FSIZE, &small, nullptr), 0);
  expect_refused(migrate(1), "too little free memory");
}

TEST_F(Migration, InterruptCancels) {
  start(traveller("waiting 3000"));
  node(1);
  Subprocess move(control_command({"migrate", job_id(), "--to", gpu(1)}), control_environment());
  await_job_on(1);
  move.signal(SIGINT);
  EXPECT_NE(move.wait().status, 0);
  EXPECT_TRUE(eventually([&] { return node(1).job_server_pids().empty(); }));
  const Finished done = finish();
  expect_passed(done);
  EXPECT_EQ(done.report.at("migrations"), 0);
}

TEST_F(Migration, DrillMovesBetweenCalls) {
  start({"stateful", "5"}, {{"DSCUDA_DRILL", "migrate=4"}, {"DSCUDA_SERVER_SPARE", gpu(1)}}, "step 0\n");
  const Finished done = await_end();
  expect_passed(done);
  EXPECT_GE(done.report.at("migrations"), 4);
}

TEST_F(Migration, BadDrillIsNamed) {
  start({"stateful"}, {{"DSCUDA_DRILL", "migrate=0"}}, "DSCUDA_DRILL is 'migrate=0'");
  EXPECT_NE(await_end().status, 0);
}

}  // namespace
}  // namespace dscuda::test
