// dscuda.h, and detection without correction.
#include "tests/replicas/replicas.h"

namespace dscuda::test {
namespace {

using testing::ContainsRegex;

const Environment kDetectOnly = {{"DSCUDA_AUTOVERB", "0"}};
const std::string kFaults = "transfer=0.03,memory=0.05,seed=1";

class Interface : public Replicas {
 protected:
  Finished perform(const std::string& servers, std::vector<std::string> actions,
                   const Environment& environment = {}) {
    actions.insert(actions.begin(), "interface_dscudacpp");
    return run(servers, actions, environment);
  }
};

TEST_F(Interface, RedundancyIsThatOfTheCurrentDevice) {
  EXPECT_EQ(perform("A,B,A B A,B", {"redundancy"}).out, "redundancy 3\nredundancy 1\nredundancy 2\nPASS\n");
}

TEST_F(Interface, RedundancyFallsWhenAReplicaIsRetired) {
  inject("stuck=1,seed=1");
  EXPECT_EQ(perform("A,X,B", {"redundancy", "steps", "redundancy"}).out,
            "redundancy 3\nredundancy 2\nPASS\n");
}

TEST_F(Interface, ReportIsWrittenOnRequest) {
  const Finished job = perform("A", {"report", "steps", "report", "steps", "vanish"});
  EXPECT_EQ(job.report.at("launches"), 100);
}

TEST_F(Interface, ReportIsReplacedWhole) {
  const Finished job = perform("A", {"steps", "report", "reread"});
  EXPECT_THAT(job.out, testing::HasSubstr("\"launches\": 100,"));
  EXPECT_EQ(job.report.at("launches"), 200);
}

TEST_F(Interface, AutoVerbStartsFromTheEnvironment) {
  EXPECT_EQ(perform("A,B", {"get", "off", "get"}).out, "autoverb 1\nautoverb 0\nPASS\n");
  EXPECT_EQ(perform("A,B", {"get", "on", "get"}, kDetectOnly).out, "autoverb 0\nautoverb 1\nPASS\n");
}

TEST_F(Interface, ProgramTurnsCorrectionOn) {
  inject(kFaults);
  expect_corrected(perform("X,A", {"on", "steps"}, kDetectOnly));
}

TEST_F(Interface, ProgramTurnsCorrectionOffAndOnWhileRunning) {
  inject(kFaults);
  expect_corrected(perform("X,A", {"steps", "off", "on", "steps"}));
  expect_uncorrectable(perform("X,A", {"steps", "off", "steps"}));
}

TEST_F(Interface, DetectionWithoutAHandlerIsAnError) {
  for (const char* faults : {"transfer=0.1,seed=1", "memory=0.1,seed=1"}) {
    inject(faults);
    for (const char* servers : {"X,A", "A,X"}) {
      SCOPED_TRACE(std::string(faults) + " " + servers);
      const Finished job = perform(servers, {"handler", "no_handler", "steps"}, kDetectOnly);
      expect_uncorrectable(job);
      EXPECT_GT(job.report.at("mismatches"), 0);
      EXPECT_EQ(job.report.at("replays"), 0);
    }
  }
}

TEST_F(Interface, DetectionCallsTheHandlerAndGoesOn) {
  inject(kFaults);
  const Finished job = perform("X,A", {"handler", "unchecked_steps", "calls"}, kDetectOnly);
  expect_passed(job);
  EXPECT_THAT(job.out, ContainsRegex("handler calls [1-9]"));
  EXPECT_EQ(job.report.at("replays"), 0);
}

TEST_F(Interface, HandlerIsNotCalledWithoutCause) {
  inject(kFaults);
  EXPECT_EQ(perform("A,B", {"handler", "steps", "calls"}, kDetectOnly).out, "handler calls 0\nPASS\n");
  EXPECT_EQ(perform("X,A", {"handler", "steps", "calls"}).out, "handler calls 0\nPASS\n");
}

TEST_F(Interface, CopiesReachEveryGpu) {
  inject("transfer=0.1,memory=0.1,seed=1");
  for (const char* servers : {"A", "A B", "A,B B", "X,A A,X"}) {
    SCOPED_TRACE(servers);
    expect_passed(perform(servers, {"memcopies", "broadcast"}));
  }
}

}  // namespace
}  // namespace dscuda::test
