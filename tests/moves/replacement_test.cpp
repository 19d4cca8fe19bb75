// Replicas that are lost or retired, and replaced from a healthy one.
#include <csignal>

#include "tests/moves/pool.h"

namespace dscuda::test {
namespace {

class Replacement : public Pool {
 protected:
  void start_replicated(const std::string& scenario) {
    start(traveller(scenario), {{"DSCUDA_SERVER", gpu(0) + "," + gpu(1)}, {"DSCUDA_SERVER_SPARE", gpu(2)}});
  }
};

class ReplacementOf : public Replacement, public testing::WithParamInterface<int> {};

TEST_P(ReplacementOf, LostReplicaThenCarriesTheJobAlone) {
  start_replicated("objects");
  kill_node(GetParam());
  ASSERT_TRUE(job().await_output(gpu(2) + " has replaced"));
  kill_node(1 - GetParam());
  const Finished done = finish();
  expect_passed(done);
  EXPECT_EQ(done.report.at("replaced_replicas"), 1);
  EXPECT_EQ(done.report.at("mismatches"), 0);
}

INSTANTIATE_TEST_SUITE_P(Either, ReplacementOf, testing::Values(0, 1));

TEST_F(Replacement, NewReplicaIsCheckedLikeAnyOther) {
  node(2, {"--inject-faults", "memory=0.02,seed=5"});
  start_replicated("churn");
  kill_node(0);
  ASSERT_TRUE(job().await_output("has replaced"));
  ASSERT_TRUE(job().await_output("transient fault on " + gpu(2)));
  expect_passed(finish());
}

TEST_F(Replacement, StaysOffTheSurvivorsGpu) {
  start(traveller("objects"),
        {{"DSCUDA_SERVER", gpu(0) + "," + gpu(1)}, {"DSCUDA_SERVER_SPARE", gpu(0) + " " + gpu(1)}});
  kill(node(1).job_server_pids().at(0), SIGKILL);
  ASSERT_TRUE(job().await_output("has replaced"));
  const Finished done = finish();
  expect_passed(done);
  EXPECT_TRUE(done.said({gpu(1) + " has replaced"}));
}

TEST_F(Replacement, IsRefusedByNameOnceAnAddressIsStored) {
  start_replicated("late_address");
  node(2).process().signal(SIGSTOP);
  kill_node(1);
  ASSERT_TRUE(job().await_output("retired the replica"));
  job().signal(SIGUSR2);
  ASSERT_TRUE(job().await_output("stored\n"));
  node(2).process().signal(SIGCONT);
  ASSERT_TRUE(job().await_output("cannot replace"));
  const Finished done = finish();
  expect_passed(done);
  EXPECT_TRUE(done.said({"cannot replace", "variable total"}));
}

TEST_F(Replacement, AnObstacleInTheJobIsNotTriedOnEveryGpu) {
  start(traveller("late_address"),
        {{"DSCUDA_SERVER", gpu(0) + "," + gpu(1)}, {"DSCUDA_SERVER_SPARE", gpu(2) + " " + gpu(3)}});
  node(2).process().signal(SIGSTOP);
  kill_node(1);
  ASSERT_TRUE(job().await_output("retired the replica"));
  job().signal(SIGUSR2);
  ASSERT_TRUE(job().await_output("stored\n"));
  node(2).process().signal(SIGCONT);
  ASSERT_TRUE(job().await_output(gpu(2) + " cannot replace"));
  EXPECT_FALSE(job().await_output(gpu(3) + " cannot replace", std::chrono::milliseconds(500)));
  expect_passed(finish());
}

TEST_F(Replacement, DoesNotUndoTheEndOfAJob) {
  start_replicated("objects");
  Environment one_node = control_environment();
  one_node["DSCUDA_SERVER"] = gpu(1);
  EXPECT_EQ(run(control_command({"kill", job_id()}), one_node).status, 0);
  const Finished done = await_end();
  expect_error(done, "cudaErrorDevicesUnavailable");
  EXPECT_TRUE(done.said({"the job was ended"}));
}

TEST_F(Replacement, BadGpuIsNotTakenAgain) {
  node(0, {"--inject-faults", "stuck=1,seed=1"});
  start_replicated("churn");
  ASSERT_TRUE(job().await_output(gpu(2) + " has replaced"));
  kill_node(2);
  ASSERT_TRUE(job().await_output("retired the replica " + gpu(2)));
  const Finished done = finish();
  expect_passed(done);
  EXPECT_FALSE(done.said({gpu(0) + " has replaced"}));
}

TEST_F(Replacement, BadGpuIsNotTakenAgainAfterAReset) {
  node(0, {"--inject-faults", "stuck=1,seed=1"});
  start(traveller("twice"), {{"DSCUDA_SERVER", gpu(0) + "," + gpu(1)}});
  ASSERT_TRUE(job().await_output("retired the replica " + gpu(0)));
  reset();
  EXPECT_TRUE(eventually([&] { return node(0).job_server_pids().empty(); }));
  const Finished done = finish();
  expect_passed(done);
  EXPECT_EQ(done.report.at("retired_replicas"), 1);
}

TEST_F(Replacement, SurvivorCarriesOnAfterAReset) {
  start(traveller("twice"), {{"DSCUDA_SERVER", gpu(0) + "," + gpu(1)}});
  kill_node(0);
  ASSERT_TRUE(job().await_output("retired the replica"));
  reset();
  expect_passed(finish());
}

TEST_F(Replacement, ResetFillsAVacancyEvenWithoutRecovery) {
  start(traveller("twice"), {{"DSCUDA_SERVER", gpu(0) + "," + gpu(1)}, {"DSCUDA_AUTOVERB", "0"}});
  kill(node(1).job_server_pids().at(0), SIGKILL);
  ASSERT_TRUE(job().await_output("retired the replica"));
  reset();
  EXPECT_EQ(node(1).job_server_pids().size(), 1);
  expect_passed(finish());
}

}  // namespace
}  // namespace dscuda::test
