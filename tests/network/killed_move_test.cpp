// A node dies in each phase of a move. The move is held in that phase first, so no test races it.
#include <csignal>
#include <thread>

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
    if (source && GetParam() != Moment::preparing && !can_slow_links()) GTEST_SKIP() << "needs tc and tbf";
  }

  // Starts the job and its move, and brings that to the moment.
  void hold_move(Environment environment = {}) {
    environment["DSCUDA_PATIENCE"] = "60";  // Holding a server must not lose it.
    start_job(environment);
    if (GetParam() == Moment::preparing) {
      signal_servers(*target, SIGSTOP);
      move = start_move(*target);
      ASSERT_TRUE(eventually([&] { return runs_on(*target); }));
      return await(Phase::PREPARING);
    }
    target->cable->slow_down("2mbit");
    move = start_move(*target);
    ASSERT_NO_FATAL_FAILURE(await(Phase::COPYING));
    ASSERT_TRUE(target_receives(64 * kKiB));
    if (GetParam() != Moment::copying) hold_after_copying();
  }

  // The copy ends while the job cannot hear of it, which leaves time to give it a long kernel or
  // fresh changes. A kernel that began earlier would hold up the copy instead.
  void hold_after_copying() {
    desk_cable->isolate();
    target->cable->isolate();
    target->cable->speed_up();
    ASSERT_TRUE(eventually([&] {
      const std::uint64_t before = target->cable->bytes_delivered();
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      return before > kBallastBytes && target->cable->bytes_delivered() < before + 4 * kKiB;
    }));
    target->cable->slow_down("2mbit");
    write_file(dir / (GetParam() == Moment::paused ? "churn" : "linger"), "");
    ASSERT_TRUE(job->await_output(GetParam() == Moment::paused ? "churning done" : "lingering"));
    target->cable->isolate(false);
    ASSERT_NO_FATAL_FAILURE(await(Phase::WAITING_FOR_KERNELS));
    ASSERT_TRUE(GetParam() == Moment::paused ? target_receives(64 * kKiB)
                                             : job->out().ends_with("lingering\n"));
  }

  void kill_and_expect_admin_told(Node& node) {
    node.kill();
    if (GetParam() != Moment::preparing) target->cable->speed_up();
    if (&node != target) signal_servers(*target, SIGCONT);
    const Outcome outcome = move->wait();
    EXPECT_FALSE(outcome.timed_out);
    EXPECT_NE(outcome.status, 0);
    EXPECT_TRUE(contains(outcome.err, node.server));
  }

  std::unique_ptr<Subprocess> move;

 private:
  static void signal_servers(const Node& node, int number) {
    for (const pid_t pid : node.daemon->server_pids()) ::kill(pid, number);
  }

  bool target_receives(std::uint64_t bytes) {
    const std::uint64_t before = target->cable->bytes_delivered();
    return eventually([&] { return target->cable->bytes_delivered() > before + bytes; });
  }

  void await(Phase phase) {
    std::optional<MoveStatus> status;
    eventually(
        [&] { return !move->running() || ((status = status_on(*source).move) && status->phase >= phase); });
    ASSERT_TRUE(status && status->phase == phase) << move->out() << move->err();
  }
};

TEST_P(KilledMove, WithoutItsTargetTheJobStays) {
  ASSERT_NO_FATAL_FAILURE(hold_move());
  kill_and_expect_admin_told(*target);
  EXPECT_TRUE(contains(move->err(), "did not move"));
  EXPECT_TRUE(runs_on(*source));
  expect_to_finish(0, 0);
}

// In the pause, all that the target lacks may already be on its way, and the move can then end well.
TEST_P(KilledMove, WithoutItsSourceAJobWithRecoveryCarriesOn) {
  const Node& spare = add_node("10.1.0.3");
  ASSERT_NO_FATAL_FAILURE(hold_move(recovery_on(spare)));
  kill_and_expect_admin_told(*source);
  ASSERT_TRUE(makes_steps());
  if (GetParam() == Moment::paused && !runs_on(spare)) return expect_to_finish(1, 0);
  EXPECT_TRUE(eventually([&] { return !runs_on(*target); }));
  expect_to_finish(0, 1);
}

TEST_P(KilledMove, WithoutItsSourceAJobWithoutRecoveryIsTold) {
  ASSERT_NO_FATAL_FAILURE(hold_move());
  kill_and_expect_admin_told(*source);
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
