// Jobs whose network goes silent.
#include <thread>

#include "tests/network/job.h"

namespace dscuda::test {
namespace {

using namespace std::chrono_literals;

class Partition : public RunningJob {
 protected:
  void cut_off_source_for(std::chrono::milliseconds time) {
    source->cable->cut();
    std::this_thread::sleep_for(time);
    source->cable->heal();
  }
};

TEST_F(Partition, AShortOneCausesNoFailover) {
  start_job(recovery_on(add_node("10.1.0.2")));
  cut_off_source_for(1s);
  expect_to_finish(0, 0);
}

TEST_F(Partition, APatientJobOutlastsALongerOne) {
  start_job({{"DSCUDA_PATIENCE", "60"}});
  cut_off_source_for(6s);
  expect_to_finish(0, 0);
}

TEST_F(Partition, ALongOneFailsOverToTheSpareAndTheOldServerDoesNoHarm) {
  const Node& spare = add_node("10.1.0.2");
  start_job(recovery_on(spare));
  source->cable->cut();
  ASSERT_TRUE(makes_steps());
  EXPECT_TRUE(runs_on(spare));

  source->cable->heal();
  EXPECT_TRUE(eventually([&] { return !runs_on(*source); }));
  expect_to_finish(0, 1);
}

TEST_F(Partition, ALongOneFailsOverToADiscoveredNode) {
  const Node& other = add_node("10.1.0.2");
  start_job({{"DSCUDA_AUTOVERB", "1"}, {"DSCUDA_CP_PERIOD", "0.2"}, {"DSCUDA_DISCOVERY", std::nullopt}});
  source->cable->cut();
  ASSERT_TRUE(makes_steps());
  EXPECT_TRUE(runs_on(other));
  expect_to_finish(0, 1);
}

TEST_F(Partition, MemoryGoesFromServerToServerWhereItCan) {
  const Node& target = add_node("10.1.0.2");
  start_job();
  const std::uint64_t before = desk_cable->bytes_delivered();
  const Outcome move = start_move(target)->wait();
  ASSERT_EQ(move.status, 0) << move.err;
  EXPECT_LT(desk_cable->bytes_delivered() - before, kBallastBytes);
  expect_to_finish(1, 0);
}

TEST_F(Partition, TheClientCarriesMemoryBetweenServersThatCannotMeet) {
  const Node& target = add_node("10.1.0.2");
  source->cable->isolate();
  target.cable->isolate();
  start_job();
  const Outcome move = start_move(target)->wait();
  ASSERT_EQ(move.status, 0) << move.err;
  EXPECT_GT(desk_cable->bytes_delivered(), kBallastBytes);
  source->kill();
  expect_to_finish(1, 0);
}

}  // namespace
}  // namespace dscuda::test
