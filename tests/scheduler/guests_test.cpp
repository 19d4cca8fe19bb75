// Several guests on one GPU.
#include <gtest/gtest.h>

#include <numeric>

#include "tests/scheduler/simulation.h"

namespace dscuda::test {
namespace {

constexpr double kFree = 0.52;  // Beside frames of 8 ms.
constexpr Guest kReadsEachStep{.waves = 1, .wave = 0.8};

TEST(Guests, DoNotTakeEachOtherForTheDonor) {
  const Outcome outcome =
      simulate({.donor = arriving({}), .guests = {{}, {.wave = 0.2}, {.divisible = false}}, .until = 3000});
  EXPECT_EQ(outcome.suspicions, 0);
  EXPECT_EQ(outcome.state, sharing::DonorState::idle);
  EXPECT_GT(std::accumulate(outcome.shares.begin(), outcome.shares.end(), 0.0), 0.85);
}

TEST(Guests, ShareTheGapsEvenly) {
  for (const std::vector<Guest>& guests :
       {std::vector<Guest>{{}, {.wave = 0.2}}, {{}, kReadsEachStep}, {{}, {}, {}, kReadsEachStep}}) {
    const Outcome outcome =
        simulate({.donor = arriving({60, 8}), .guests = guests, .from = 1500, .until = 4000});
    EXPECT_EQ(outcome.lost_frames, 0);
    const double even = kFree / static_cast<double>(guests.size());
    for (const double share : outcome.shares) EXPECT_NEAR(share, 0.9 * even, 0.12 * even);
  }
}

TEST(Guests, CarryOnWhenOneDiesAtAnyMoment) {
  for (int step = 0; step < 6; ++step) {
    const Outcome outcome = simulate({.donor = arriving({60, 8}),
                                      .guests = {{}, {.dies_at = 1500 + 6.0 * step}},
                                      .from = 2800,
                                      .until = 3800});
    EXPECT_EQ(outcome.lost_frames, 0);
    EXPECT_GT(outcome.shares[0], 0.85 * kFree) << step;
  }
}

TEST(Guests, AreNotHeldUpByOneWhoseLaunchesFitNoGap) {
  const Outcome outcome =
      simulate({.donor = arriving({60, 13}), .guests = {{}, {.divisible = false}}, .from = 2500});
  EXPECT_EQ(outcome.lost_frames, 0);
  EXPECT_GT(outcome.shares[0], 0.7 * 0.22);
  EXPECT_EQ(outcome.starved, std::vector({false, true}));
}

// The kernel starts beside a donor, who has left by the time the guest comes.
double share_beside_an_endless_kernel(Ms launch, std::optional<LibraryUse> library = std::nullopt) {
  const Guest guest{.waves = 1, .wave = launch, .divisible = false, .starts_at = 5000, .library = library};
  const Guest endless{.waves = 1, .wave = 1e6, .divisible = false, .starts_at = 1600};
  const auto donor = [](Ms time) { return time < 4000 ? Drawing{60, 8} : Drawing{}; };
  return simulate(
             {.donor = donor, .guests = {{.dies_at = 1500}, endless, guest}, .from = 9000, .until = 11000})
      .shares[2];
}

// The hardware gives about half of that time to the endless kernel.
TEST(Guests, GetAQuarterOfTheTimeBesideAKernelThatNeverEnds) {
  for (const Ms launch : {6.0, 40.0}) {
    EXPECT_NEAR(share_beside_an_endless_kernel(launch), 0.125, 0.035) << launch;
    for (const bool repeats_shape : {false, true})
      EXPECT_NEAR(share_beside_an_endless_kernel(launch, LibraryUse{repeats_shape}), 0.125, 0.035) << launch;
  }
}

TEST(Guests, DoNotTakeAKernelThatHangsUnexpectedlyForABusyDonor) {
  const Outcome outcome = simulate({.donor = arriving({}),
                                    .guests = {{.waves = 0.1, .wave = 0.01, .hangs_at = 100}, kReadsEachStep},
                                    .from = 8000,
                                    .until = 10000});
  EXPECT_GT(outcome.shares[1], 0.04);  // A busy donor would leave it under 0.004.
  EXPECT_FALSE(outcome.starved[1]);
  EXPECT_EQ(outcome.state, sharing::DonorState::unknown);
}

TEST(Guests, DoNotKeepTheDonorUnheardWithEachOthersLongCalls) {
  const Guest guest{
      .waves = 1, .wave = 3000, .divisible = false, .library = LibraryUse{.repeats_shape = false}};
  const Outcome outcome =
      simulate({.donor = arriving({60, 13}), .guests = {guest, guest}, .from = 20000, .until = 22000});
  EXPECT_GE(outcome.fps, 59.5);
}

TEST(Guests, LetOneListenForLongerThanATurn) {
  const Outcome slow_rate = simulate({.donor =
                                          [](Ms time) {
                                            return time < 500 ? Drawing{60, 8} : Drawing{};
                                          },
                                      .guests = {{}, {}},
                                      .settings = {.fps = 2},
                                      .from = 6000,
                                      .until = 7000});
  EXPECT_EQ(slow_rate.state, sharing::DonorState::idle);
  for (const double share : slow_rate.shares) EXPECT_GT(share, 0.4);

  const Outcome long_frames = simulate({.donor = arriving({.work = 450, .steady = false}),
                                        .guests = {{}, {}},
                                        .hardware = {.donor_time_slice = 450},
                                        .until = 12000});
  EXPECT_EQ(long_frames.state, sharing::DonorState::busy);
}

TEST(Guests, RecoverFromAScrambledBoard) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    bool done = false;
    const auto scramble = [&](sharing::Board& board, Ms now) {
      if (now < 1500 || std::exchange(done, true)) return;
      std::mt19937 random(seed);
      for (std::byte& byte : board.pacing)
        byte = seed == 0 ? std::byte{0xff} : static_cast<std::byte>(random());
    };
    const Outcome outcome = simulate(
        {.donor = arriving({60, 8}), .guests = {{}, {}}, .from = 2500, .until = 3500, .meddle = scramble});
    EXPECT_EQ(outcome.lost_frames, 0) << seed;
    for (const double share : outcome.shares) EXPECT_GT(share, 0.4 * kFree) << seed;
  }
}

}  // namespace
}  // namespace dscuda::test
