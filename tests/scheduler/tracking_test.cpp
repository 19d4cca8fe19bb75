// One guest beside donors of many kinds. Times are simulated, so nothing here depends on the machine.
#include <gtest/gtest.h>

#include "tests/scheduler/simulation.h"

namespace dscuda::test {
namespace {

using sharing::DonorState;

constexpr Hardware kCompute{}, kGraphics{.donor_time_slice = 100}, kQuickSwitches{.context_switch = 0.04};

TEST(IdleGpu, RunsAllTheTimeInShortSlices) {
  const Outcome outcome = simulate({arriving({})});
  EXPECT_GT(outcome.shares[0], 0.97);
  EXPECT_LT(outcome.longest_piece, 10);
  EXPECT_EQ(outcome.state, DonorState::idle);
  EXPECT_EQ(outcome.suspicions, 0);
}

TEST(IdleGpu, SpendsLittleOnADesktopThatRedrawsNowAndThen) {
  const Outcome outcome = simulate({.donor = arriving({3, 3}), .until = 21000});
  EXPECT_GT(outcome.shares[0], 0.93);
}

TEST(IdleGpu, QueuesLittleOfManySmallLaunches) {
  for (const Ms wave : {0.01, 0.06, 0.3}) {
    const Guest guest{.waves = 0.1, .wave = wave, .launches_between_waits = 99999};
    const Outcome outcome = simulate({.donor = arriving({60, 13}), .guests = {guest}, .until = 2000});
    EXPECT_LE(outcome.lost_frames, 2) << wave;
    EXPECT_GT(outcome.shares[0], 0.1) << wave;
  }
}

class SteadyDonor : public testing::TestWithParam<std::tuple<Ms, Hardware>> {};

TEST_P(SteadyDonor, KeepsItsFramesAndLeavesTheGaps) {
  const auto [work, hardware] = GetParam();
  const Outcome outcome = simulate({.donor = arriving({60, work}), .hardware = hardware});
  EXPECT_GE(outcome.fps, 59.5);
  EXPECT_GE(outcome.on_time, 0.99);
  EXPECT_LT(outcome.median_seen, work + 0.5);
  EXPECT_GE(outcome.shares[0], 0.8 * (1 - work * 0.06));
  EXPECT_NEAR(outcome.estimated_work, work, 0.05 * work);
  EXPECT_EQ(outcome.state, DonorState::partly_idle);
  EXPECT_FALSE(outcome.starved[0]);
}

INSTANTIATE_TEST_SUITE_P(, SteadyDonor,
                         testing::Combine(testing::Values(4, 8, 13),
                                          testing::Values(kCompute, kGraphics, kQuickSwitches)),
                         [](const auto& test) { return std::to_string(test.index); });

TEST(Rhythm, IsFoundAtRatesThatWereNotDeclared) {
  for (const double fps : {24.0, 30.0, 59.2, 59.94, 60.8, 75.0, 144.0}) {
    const Outcome outcome = simulate({arriving({fps, 400 / fps})});
    EXPECT_NEAR(outcome.estimated_fps, fps, 0.02);
    EXPECT_LE(outcome.lost_frames, 2) << fps;
    EXPECT_GT(outcome.shares[0], 0.8 * 0.6) << fps;
  }
}

TEST(Rhythm, FollowsChangesOfLoadAndRate) {
  const std::vector<Drawing> stages{{}, {60, 4}, {60, 13}, {30, 8}, {60, 8}, {60, 3}};
  for (std::size_t last = 1; last < stages.size(); ++last) {
    const Ms begins = 2000.0 * static_cast<double>(last);
    const Outcome outcome =
        simulate({.donor = [&](Ms time) { return stages[std::min<std::size_t>(time / 2000, last)]; },
                  .from = begins,
                  .until = begins + 4000});
    const Drawing& stage = stages[last];
    EXPECT_LE(outcome.lost_frames, 2) << last;
    EXPECT_NEAR(outcome.estimated_work, stage.work, 0.05 * stage.work);
    EXPECT_NEAR(outcome.estimated_fps, stage.fps, 0.1);
    EXPECT_GT(outcome.shares[0], 0.75 * (1 - stage.work * stage.fps / 1000)) << last;
  }
}

TEST(Rhythm, ToleratesUnevenFramesAndFramesOfSeveralBursts) {
  for (const Drawing& drawing : {Drawing{.work = 8, .spread = 2}, Drawing{.work = 7, .encore = 1}}) {
    const Outcome outcome = simulate({arriving(drawing)});
    EXPECT_LE(outcome.lost_frames, 1);
    EXPECT_GT(outcome.shares[0], 0.7 * 0.52);
  }
}

TEST(Rhythm, LosesNoGapToACheckThatMissedTheStartOfItsFrame) {
  for (const auto& [work, hardware] : {std::pair{4.0, kCompute}, std::pair{8.0, kGraphics}}) {
    const Outcome outcome =
        simulate({.donor = arriving({.work = work, .lateness = 1.4}), .hardware = hardware, .until = 11000});
    EXPECT_EQ(outcome.lost_frames, 0);
    EXPECT_GT(outcome.shares[0], 0.84 * (1 - work * 0.06)) << work;
  }
}

TEST(Rhythm, FillsGapsThatEndWithAHardwareTimeSlice) {
  for (const Hardware& hardware : {kCompute, kGraphics}) {
    for (const Ms work : {5.8, 7.9, 10.0, 12.1}) {
      const Outcome outcome = simulate({.donor = arriving({60, work}),
                                        .guests = {{.waves = 250, .wave = 0.53}},
                                        .hardware = hardware,
                                        .until = 7000});
      EXPECT_LE(outcome.lost_frames, 1) << work;
      EXPECT_GT(outcome.shares[0], 0.8 * (1 - work * 0.06)) << work;
    }
  }
}

TEST(Rhythm, IsNotNeededToShare) {
  const Outcome outcome = simulate({arriving({.work = 4, .steady = false})});
  EXPECT_EQ(outcome.state, DonorState::partly_idle);
  EXPECT_GT(outcome.fps, 57);
  EXPECT_GT(outcome.shares[0], 0.2);
}

TEST(Rhythm, BeatsThePapersAlgorithm) {
  const Outcome plain = simulate({arriving({60, 13}), {{}}, {.pacing = sharing::Pacing::plain}});
  EXPECT_GT(plain.estimated_work, 1.1 * 13);
  EXPECT_GT(plain.shares[0], 0);
  EXPECT_GT(simulate({arriving({60, 13})}).shares[0], 2 * plain.shares[0]);
}

TEST(BusyDonor, PausesTheGuest) {
  const Outcome outcome = simulate({arriving({.work = 30, .steady = false})});
  EXPECT_EQ(outcome.state, DonorState::busy);
  EXPECT_TRUE(outcome.starved[0]);
  EXPECT_GT(outcome.fps, 0.98 * 1000 / 30);
  EXPECT_LT(outcome.shares[0], 0.01);
}

TEST(BusyDonor, IsNotTakenForOneAtHalfTheRate) {
  const Outcome outcome = simulate({.donor = arriving({60, 16}), .from = 5000, .until = 15000});
  EXPECT_EQ(outcome.state, DonorState::busy);
  EXPECT_GT(outcome.fps, 59.3);
}

TEST(AnyDonor, GivesTheGpuBackWhenItLeaves) {
  for (const Drawing& drawing :
       {Drawing{60, 8}, Drawing{.work = 30, .steady = false}, Drawing{.work = 4, .steady = false}}) {
    const Outcome outcome =
        simulate({.donor = [&](Ms time) { return time < 1000 ? drawing : Drawing{}; }, .from = 3000});
    EXPECT_EQ(outcome.state, DonorState::idle);
    EXPECT_FALSE(outcome.starved[0]);
    EXPECT_GT(outcome.shares[0], 0.97);
  }
}

TEST(KernelThatWaitsForTheProgram, DelaysItOnce) {
  for (const Drawing& drawing : {Drawing{}, Drawing{60, 8}}) {
    const Outcome outcome =
        simulate({.donor = [&](Ms) { return drawing; },
                  .guests = {{.waves = 1, .launches_between_waits = 100, .first_launch_spins = true}},
                  .from = 5000});
    EXPECT_GT(outcome.shares[0], 0.8 * (1 - drawing.work * 0.06));
  }
}

TEST(Simulation, IsRepeatable) {
  const Scenario scenario{.donor = arriving({60, 8}), .guests = {{}, {}}, .until = 2000};
  EXPECT_EQ(simulate(scenario).shares, simulate(scenario).shares);
}

}  // namespace
}  // namespace dscuda::test
