// Members that move, are lost, have a donor or lack room, and lists that are refused.
#include <csignal>

#include "tests/split/split_gpu.h"

namespace dscuda::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

class Members : public SplitGpu {
 protected:
  Finished expect_to_finish() {
    Finished done = finish();
    expect_passed(done);
    return done;
  }

  // On two members. The scenario runs when the job is told to finish.
  void open_for(const std::string& scenario, Environment environment = {}) {
    start({"sharer", scenario, "later"}, environment_for(2, std::move(environment)));
  }

  void move(int from, int to) {
    const Outcome outcome = control({"migrate", job_id(), "--from", gpu(from), "--to", gpu(to)});
    ASSERT_EQ(outcome.status, 0) << describe(outcome);
  }

  void expect_refusal(const Environment& environment, const std::vector<std::string>& words) {
    const Finished done = run_on(2, "interleaved", environment);
    EXPECT_EQ(done.status, 1);
    EXPECT_TRUE(done.said(words)) << done.text();
  }
};

TEST_F(Members, AreListedAsOneJob) {
  start_on(3, "steady");
  EXPECT_EQ(nlohmann::json::parse(control({"jobs", "--json"}).out).size(), 1);
  const std::string listing = control({"jobs"}).out;
  for (int member = 0; member < 3; ++member) EXPECT_THAT(listing, HasSubstr(gpu(member)));
  EXPECT_THAT(migrate(0).err, HasSubstr("Say which to move, with --from"));
  expect_to_finish();
}

TEST_F(Members, AHelperAndTheHomeMigrateAndGoOnSharing) {
  start_on(2, "steady");
  const int first_home = home();
  const int first_helper = helper();
  move(first_helper, 2);
  kill_node(first_helper);
  move(first_home, 3);
  kill_node(first_home);
  EXPECT_EQ(expect_to_finish().report.at("migrations"), 2);
  EXPECT_THAT(last_members("mix"), testing::ElementsAre(gpu(3), gpu(2)));
}

TEST_F(Members, ALostHelperIsDroppedWithoutRecovery) {
  start_on(3, "steady");
  const int lost = helper();
  kill_node(lost);
  EXPECT_TRUE(expect_to_finish().said({"carries on without " + gpu(lost)}));
  EXPECT_THAT(last_members("mix"), UnorderedElementsAre(gpu((lost + 1) % 3), gpu((lost + 2) % 3)));
}

TEST_F(Members, TheHomeGoesOnAloneAfterTheLastHelper) {
  start_on(2, "steady");
  kill_node(helper());
  expect_to_finish();
  EXPECT_GE(why_whole("mix")["one_member"], 3);
}

TEST_F(Members, ALostHomeFailsOverToASpareAndGoesOnSharing) {
  start_on(2, "steady", {{"DSCUDA_SERVER_SPARE", gpu(2)}, {"DSCUDA_CP_PERIOD", "0.05"}});
  const int survivor = helper();
  kill_node(home());
  const Finished done = expect_to_finish();
  EXPECT_EQ(done.report.at("failovers"), 1);
  EXPECT_EQ(done.report.at("unverified_steps"), 0);
  EXPECT_THAT(last_members("mix"), testing::ElementsAre(gpu(2), gpu(survivor)));
}

TEST_F(Members, WithoutASpareALostHomeFailsOverToAHelpersGpu) {
  start_on(2, "steady", {{"DSCUDA_AUTOVERB", "1"}});
  const int survivor = helper();
  kill_node(home());
  EXPECT_TRUE(expect_to_finish().said({"carries on at " + gpu(survivor)}));
}

TEST_F(Members, WithoutRecoveryALostHomeEndsTheJob) {
  start_on(2, "steady", {{"DSCUDA_PATIENCE", "2"}});
  const std::string lost = gpu(home());
  kill_node(home());
  const Finished done = await_end();
  expect_error(done, "cudaErrorDevicesUnavailable");
  EXPECT_TRUE(done.said({"lost the server " + lost}));
}

TEST_F(Members, APacedMemberRunsItsShare) {
  node(0, {"--emulate", "1"});
  node(1, {"--emulate", "1", "--emulate-donor", "500:1.5", "--fps", "500", "--policy", "v2"});
  const Finished done = run_on(2, "interleaved");
  expect_passed(done);
  EXPECT_EQ(done.report.at("split_launches"), 5);
  EXPECT_THAT(last_members("interleave"), Contains(gpu(1)));
}

TEST_F(Members, AStoppedHelperIsLeftBehind) {
  start_on(2, "steady", {{"DSCUDA_PATIENCE", "2"}});
  const pid_t server = node(helper()).job_server_pids().at(0);
  kill(server, SIGSTOP);
  EXPECT_TRUE(expect_to_finish().said({"carries on without " + gpu(helper())}));
  kill(server, SIGCONT);
}

TEST_F(Members, ALateHelperIsNeitherAwaitedNorDropped) {
  open_for("long_and_short", {{"DSCUDA_SPLIT", std::nullopt}, {"DSCUDA_PATIENCE", "1000"}});
  const pid_t server = node(helper()).job_server_pids().at(0);
  kill(server, SIGSTOP);
  EXPECT_FALSE(expect_to_finish().said({"carries on without"}));
  EXPECT_GE(why_whole("churn")["member_late"], 1);
  kill(server, SIGCONT);
}

TEST_F(Members, AQueryAboutAnEarlierEventDoesNotWaitForAStep) {
  open_for("polling", {{"DSCUDA_PATIENCE", "1000"}});
  const pid_t server = node(helper()).job_server_pids().at(0);
  kill(server, SIGSTOP);
  job().signal(SIGUSR1);
  EXPECT_TRUE(job().await_output("answered"));
  kill(server, SIGCONT);
  const Finished done = await_end();
  expect_passed(done);
  EXPECT_EQ(done.report.at("split_launches"), 1);
}

TEST_F(Members, AHelperThatCannotHoldTheMemoryIsDropped) {
  for (const int index : {0, 1}) node(index, {"--dedicated"});  // Or on one real GPU the cap counts them.
  node(2, {"--guest-memory", "24M"});
  open_for("catching_up");
  move(helper(), 2);
  const Finished done = expect_to_finish();
  EXPECT_TRUE(done.said({"carries on without " + gpu(2), "too little free memory"}));
  EXPECT_EQ(done.report.at("split_launches"), 6);
}

TEST_F(Members, OneWhoseDonorIsBusyIsNotTheHome) {
  node(0, {"--emulate", "1", "--emulate-donor", "60:17", "--move-after", "0"});
  node(1, {"--emulate", "1"});
  const Finished done = run_on(2, "long_and_short", {{"DSCUDA_SPLIT", std::nullopt}});
  expect_passed(done);
  EXPECT_EQ(home(), 1);
}

TEST_F(Members, WithoutRoomForABaseLaunchesRunWhole) {
  for (const int index : {0, 1}) node(index, {"--emulate", "1", "--guest-memory", "3M"});
  expect_passed(run_on(2, "interleaved"));
  EXPECT_EQ(why_whole("interleave"), (Reasons{{"no_room", 5}}));
}

TEST_F(Members, CannotHaveReplicas) {
  const std::string pair = gpu(0) + "+" + gpu(1);
  expect_refusal({{"DSCUDA_SERVER", pair + "," + pair}}, {"both `+` and `,`", gpu(0)});
  expect_refusal({{"DSCUDA_SERVER", gpu(1) + "," + pair}}, {"both `+` and `,`", gpu(1)});
}

TEST_F(Members, MayStandBesideReplicas) {
  const Finished done =
      run_on(2, "interleaved", {{"DSCUDA_SERVER", gpu(0) + "+" + gpu(1) + " " + gpu(0) + "," + gpu(1)}});
  expect_passed(done);
  EXPECT_EQ(done.report.at("split_launches"), 5);
}

TEST_F(Members, AnUnknownModeIsRefused) {
  expect_refusal({{"DSCUDA_SPLIT", "1"}}, {"DSCUDA_SPLIT is '1'", "must be 'always'"});
}

TEST_F(Members, OneThatCannotBeReachedIsNamed) {
  const std::string dead = gpu(1);
  kill_node(1);
  expect_refusal({}, {"cannot reach " + dead});
}

}  // namespace
}  // namespace dscuda::test
