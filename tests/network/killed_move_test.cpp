// A node dies in each phase of a move. The move is held in that phase first, so no test races it.
#include <csignal>

#include "tests/network/job.h"

namespace dscuda::test {
namespace {

using Phase = MoveStatus::Phase;

enum class Moment { preparing, copying, waiting_for_kernels, paused };

std::string name_of(const testing::TestParamInfo<Moment>& info) {
  return std::array{"Preparing", "Copying", "WaitingForKernels", "Paused"}[static_cast<int>(info.param)];
}

class Move : public RunningJob {
 protected:
  void SetUp() override {
    RunningJob::SetUp();
    if (source) target = &add_node("10.1.0.2");
  }

  void complete_move() {
    const Outcome outcome = start_move(*target)->wait();
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

  Node* target = nullptr;
};

class KilledMove : public Move, public testing::WithParamInterface<Moment> {
 protected:
  void SetUp() override {
    Move::SetUp();
    if (source && needs_slow_link() && !can_slow_links()) GTEST_SKIP() << "needs tc and the tbf queue";
  }

  // Starts a move and brings it to the moment.
  void hold_move() {
    if (GetParam() == Moment::preparing) signal_target_servers(SIGSTOP);
    if (GetParam() == Moment::copying) target->cable->slow_down("4mbit");
    if (GetParam() == Moment::waiting_for_kernels || GetParam() == Moment::paused) {
      write_file(dir / "linger", "");
      ASSERT_TRUE(job->await_output("lingering"));
    }
    move = start_move(*target);
    if (GetParam() == Moment::preparing) {
      ASSERT_TRUE(eventually([&] { return runs_on(*target); }));
      return await(Phase::PREPARING);
    }
    ASSERT_NO_FATAL_FAILURE(
        await(GetParam() == Moment::copying ? Phase::COPYING : Phase::WAITING_FOR_KERNELS));
    if (GetParam() == Moment::paused) target->cable->slow_down("1mbit");
    if (needs_slow_link()) {
      const std::uint64_t before = target->cable->bytes_delivered();
      ASSERT_TRUE(eventually([&] { return target->cable->bytes_delivered() > before + 64 * kKiB; }));
    }
  }

  void kill(Node& node) {
    node.kill();
    if (GetParam() == Moment::preparing && &node != target) signal_target_servers(SIGCONT);
    if (needs_slow_link()) target->cable->speed_up();
  }

  void expect_move_to_fail_naming(const Node& node) {
    const Outcome outcome = move->wait();
    EXPECT_FALSE(outcome.timed_out);
    EXPECT_NE(outcome.status, 0);
    EXPECT_TRUE(contains(outcome.err, node.server));
  }

  std::unique_ptr<Subprocess> move;

 private:
  static bool needs_slow_link() { return GetParam() == Moment::copying || GetParam() == Moment::paused; }

  void signal_target_servers(int number) {
    for (const pid_t pid : target->daemon->server_pids()) ::kill(pid, number);
  }

  void await(Phase phase) {
    std::optional<MoveStatus> status;
    eventually(
        [&] { return !move->running() || ((status = status_on(*source).move) && status->phase >= phase); });
    ASSERT_TRUE(status && status->phase == phase) << move->out() << move->err();
  }
};

TEST_P(KilledMove, WithoutItsTargetTheJobStays) {
  start_job();
  ASSERT_NO_FATAL_FAILURE(hold_move());
  kill(*target);
  expect_move_to_fail_naming(*target);
  EXPECT_TRUE(contains(move->err(), "did not move"));
  EXPECT_TRUE(runs_on(*source));
  expect_to_finish(0, 0);
}

TEST_P(KilledMove, WithoutItsSourceAJobWithRecoveryCarriesOn) {
  start_job(recovery_on(add_node("10.1.0.3")));
  ASSERT_NO_FATAL_FAILURE(hold_move());
  kill(*source);
  expect_move_to_fail_naming(*source);
  ASSERT_TRUE(makes_steps());
  // In the pause the source had given all it had, so the move can end well without it.
  const bool arrived = GetParam() == Moment::paused && runs_on(*target);
  EXPECT_TRUE(arrived || eventually([&] { return !runs_on(*target); }));
  expect_to_finish(arrived, !arrived);
}

TEST_P(KilledMove, WithoutItsSourceAJobWithoutRecoveryIsTold) {
  start_job();
  ASSERT_NO_FATAL_FAILURE(hold_move());
  kill(*source);
  expect_move_to_fail_naming(*source);
  if (GetParam() == Moment::paused && makes_steps()) return expect_to_finish(1, 0);
  expect_to_fail_naming(*source);
  EXPECT_TRUE(eventually([&] { return !runs_on(*target); }));
}

INSTANTIATE_TEST_SUITE_P(While, KilledMove,
                         testing::Values(Moment::preparing, Moment::copying, Moment::waiting_for_kernels,
                                         Moment::paused),
                         name_of);

TEST_F(Move, TheSourceMayDieJustAfter) {
  start_job();
  ASSERT_NO_FATAL_FAILURE(complete_move());
  source->kill();
  expect_to_finish(1, 0);
}

TEST_F(Move, AJobWithRecoverySurvivesItsTargetDyingJustAfter) {
  start_job(recovery_on(add_node("10.1.0.3")));
  ASSERT_NO_FATAL_FAILURE(complete_move());
  target->kill();
  expect_to_finish(1, 1);
}

TEST_F(Move, AJobWithoutRecoveryIsToldOfItsTargetDyingJustAfter) {
  start_job();
  ASSERT_NO_FATAL_FAILURE(complete_move());
  target->kill();
  expect_to_fail_naming(*target);
}

}  // namespace
}  // namespace dscuda::test
