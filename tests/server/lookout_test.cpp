// What the other guests of a GPU learn of work that its own server's pacer has not timed.
#include "server/scheduler/lookout.h"

#include <gtest/gtest.h>

#include "common/calls/call.h"
#include "common/protocol/message.h"
#include "server/scheduler/gpu_device.h"
#include "tests/support/subprocess.h"

namespace dscuda::test {
namespace {

using namespace server;
using namespace std::chrono_literals;

std::atomic<CUresult> work_status;
std::atomic<int> records, queries;

class LongWork : public testing::Test {
 protected:
  LongWork() {
    records = queries = 0;
    work_status = CUDA_ERROR_NOT_READY;
    Driver cu = backend_.driver();
    cu.cuCtxRecordEvent = [](CUcontext, CUevent) { return ++records, CUDA_SUCCESS; };
    cu.cuEventQuery = [](CUevent) { return ++queries, work_status.load(); };
    backend_.replace_driver(cu);
    lookout_.emplace(backend_, mine_, 1ms);
  }

  void launch() {
    protocol::Outgoing<wire::Command> command;
    command->initLaunch();
    lookout_->oversee(command.root(), [] {});
  }

  bool is_known() const { return other_.others(monotonic_ms()).working; }

  Backend backend_{0, 1};
  const std::unique_ptr<sharing::Board> board_ = std::make_unique<sharing::Board>();
  const pacing::Commons mine_{*board_, board_->seats[0]}, other_{*board_, board_->seats[1]};
  std::optional<Lookout> lookout_;
};

TEST_F(LongWork, IsKnownToOtherGuestsUntilItEndsOrFaults) {
  for (const CUresult end : {CUDA_SUCCESS, CUDA_ERROR_ILLEGAL_ADDRESS}) {
    work_status = CUDA_ERROR_NOT_READY;
    launch();
    EXPECT_TRUE(eventually([&] { return is_known(); }));
    EXPECT_FALSE(other_.others(monotonic_ms()).unwatched) << "they would never notice a donor";
    work_status = end;
    EXPECT_TRUE(eventually([&] { return !is_known(); }));
  }
  EXPECT_EQ(records, 2);
}

TEST_F(LongWork, IsSoonForgottenOnceItsServerHasGone) {
  launch();
  ASSERT_TRUE(eventually([&] { return is_known(); }));
  lookout_.reset();
  EXPECT_FALSE(other_.others(monotonic_ms() + 2000).working);
}

TEST_F(LongWork, IsNotLookedForInAnIdleJob) {
  std::this_thread::sleep_for(30ms);
  EXPECT_EQ(records + queries, 0);
}

TEST_F(LongWork, IsNotMarkedWhileAStreamMayBeCaptured) {
  using Command = wire::Command::Builder;
  work_status = CUDA_SUCCESS;
  for (const auto make :
       std::initializer_list<void (*)(Command)>{[](Command command) { command.initBuildGraph(); },
                                                [](Command command) { command.initLibraryWork(); },
                                                [](Command command) { command.initLibraryRead(); },
                                                [](Command command) { command.initLibraryQuery(); }}) {
    protocol::Outgoing<wire::Command> capturing;
    make(capturing.root());
    int before = 0;
    lookout_->oversee(capturing.root(), [&] {
      before = records;
      launch();
      std::this_thread::sleep_for(20ms);
      EXPECT_EQ(records, before);
    });
    EXPECT_TRUE(eventually([&] { return records > before; }));
  }
}

TEST_F(LongWork, IsNotClaimedOnceAStreamWaitsForAValue) {
  protocol::Outgoing<wire::Command> wait;
  wait->initCall().setId(calls::cuStreamWaitValue64::kId);
  lookout_->oversee(wait.root(), [] {});
  launch();
  std::this_thread::sleep_for(30ms);
  EXPECT_EQ(records, 0);
  EXPECT_FALSE(is_known());
}

}  // namespace
}  // namespace dscuda::test
