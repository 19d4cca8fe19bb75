// What each policy takes from the donor, for work that can be sliced and work that cannot.
#include <gtest/gtest.h>

#include "tests/scheduler/simulation.h"

namespace dscuda::test {
namespace {

using sharing::Policy;

constexpr Guest kWhole{.waves = 80, .divisible = false};  // 46 ms.
constexpr Drawing kSaturating{.work = 17, .steady = false};

Outcome under(Policy policy, Drawing drawing, Guest guest) {
  return simulate({.donor = arriving(drawing),
                   .guests = {guest},
                   .settings = {.policy = policy, .min_fps = 45},
                   .from = 2000,
                   .until = 17000});
}

double sum(const Outcome& outcome) { return outcome.fps / 60 + outcome.shares[0]; }

TEST(KeepRate, RationsLaunchesThatCostFrames) {
  const Outcome outcome = under(Policy::keep_rate, {60, 13}, kWhole);
  EXPECT_GE(outcome.fps, 59.5);
  EXPECT_GT(outcome.shares[0], 0);
  EXPECT_TRUE(outcome.starved[0]);
}

TEST(KeepRate, RunsLongLaunchesBesideADonorThatTimeSlicesProtect) {
  const Outcome outcome = under(Policy::keep_rate, {60, 4}, kWhole);
  EXPECT_EQ(outcome.lost_frames, 0);
  EXPECT_GT(outcome.shares[0], 0.6);
}

TEST(KeepRate, FitsWholeLaunchesIntoTheGaps) {
  const Outcome outcome = under(Policy::keep_rate, {60, 13}, {.waves = 5, .divisible = false});
  EXPECT_EQ(outcome.lost_frames, 0);
  EXPECT_GT(outcome.shares[0], 0.15);
}

TEST(LibraryCalls, KeepToTheAllowanceThoughNoShapeRepeats) {
  for (const bool waits : {false, true}) {
    for (const int between_waits : {1, 10}) {
      const Outcome outcome = under(Policy::keep_rate, {60, 13},
                                    {.waves = 80,
                                     .launches_between_waits = between_waits,
                                     .library = LibraryUse{.repeats_shape = false, .waits = waits}});
      EXPECT_GE(outcome.fps, 59.4) << waits << ' ' << between_waits;
      EXPECT_GT(outcome.shares[0], 0);
    }
  }
}

Guest always_in_a_call(Ms length) {
  return {.waves = 1,
          .wave = length,
          .divisible = false,
          .launches_between_waits = 1'000'000,
          .library = LibraryUse{.repeats_shape = false, .waits = true}};
}

TEST(LibraryCalls, ThatLeaveNoTimeToWatchStillYieldToTheDonor) {
  for (const std::size_t guests : {1, 2}) {
    for (const Ms length : {1, 45, 300}) {
      const Outcome outcome = simulate({.donor = arriving({60, 13}),
                                        .guests = std::vector(guests, always_in_a_call(length)),
                                        .from = 6000,
                                        .until = 9000});
      EXPECT_GE(outcome.fps, 59.5) << guests << ' ' << length;
    }
  }
}

TEST(LibraryCalls, ThatLeaveNoTimeToWatchLoseLittleOnAnIdleGpu) {
  const auto nobody = [](Ms) { return Drawing{}; };
  EXPECT_GT(simulate({.donor = nobody, .guests = {always_in_a_call(5)}}).shares[0], 0.965);
  // Neither takes the other's call for a donor.
  const Outcome two =
      simulate({.donor = nobody, .guests = std::vector(2, always_in_a_call(300)), .until = 10000});
  EXPECT_GT(two.shares[0] + two.shares[1], 0.86);
}

TEST(LibraryCalls, OfNewShapesRunWhereTheyCostNoFrames) {
  const LibraryUse use{.repeats_shape = false};
  const Outcome short_ones = under(Policy::keep_rate, {60, 13}, {.waves = 1, .library = use});
  EXPECT_EQ(short_ones.lost_frames, 0);
  EXPECT_GT(short_ones.shares[0], 0.1);
  EXPECT_GT(under(Policy::keep_rate, {60, 4}, {.waves = 80, .library = use}).shares[0], 0.6);
}

TEST(LibraryCalls, DoNotPayForLoadingTheirKernels) {
  for (const bool waits : {false, true}) {
    const auto share = [&](Ms loading) {
      // By then the allowance has recovered from the donor's arrival, whose cost is a matter of phase.
      const LibraryUse use{.waits = waits, .changes_function_at = 21000, .loading = loading};
      const Guest guest{.waves = 2, .library = use};
      return simulate({.donor = arriving({60, 13}), .guests = {guest}, .from = 20000, .until = 35000})
          .shares[0];
    };
    EXPECT_GT(share(0), 0.1);
    EXPECT_GT(share(300), 0.9 * share(0));
  }
}

TEST(BestSum, GivesUpFramesOnlyForAGreaterGain) {
  const Outcome gains = under(Policy::best_sum, {60, 8}, kWhole);
  EXPECT_GT(sum(gains), sum(under(Policy::keep_rate, {60, 8}, kWhole)) + 0.2);
  EXPECT_GE(under(Policy::best_sum, {60, 13}, kWhole).fps, 59.5);
  EXPECT_GE(under(Policy::best_sum, {60, 13}, {}).fps, 59.5);
}

TEST(Floor, TakesFramesDownToItAndNoFurther) {
  for (const auto& [drawing, guest] :
       {std::pair<Drawing, Guest>{{60, 13}, {}}, {{60, 13}, kWhole}, {kSaturating, {}}}) {
    const Outcome outcome = under(Policy::floor, drawing, guest);
    EXPECT_GE(outcome.fps, 45);
    EXPECT_GT(outcome.shares[0], 1.5 * under(Policy::keep_rate, drawing, guest).shares[0]);
  }
}

TEST(AJobThatIsLeaving, GetsTimeFromABusyDonor) {
  EXPECT_GT(under(Policy::keep_rate, kSaturating, {.leaving = true}).shares[0], 0.1);
}

TEST(ForcedSize, IsKept) {
  const Outcome outcome = simulate({arriving({60, 8}), {{}}, {.max_slice_blocks = 2112}});
  EXPECT_DOUBLE_EQ(outcome.longest_piece, Guest{}.wave * 2.28);
  EXPECT_LE(outcome.lost_frames, 1);
}

}  // namespace
}  // namespace dscuda::test
