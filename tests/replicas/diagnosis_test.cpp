// What no replay cures: a bad or lost GPU, and a nondeterministic kernel. Neither passes for the other.
#include <csignal>

#include "tests/replicas/replicas.h"

namespace dscuda::test {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string kStuck = "stuck=1,seed=1";

// The parameter is DSCUDA_SERVER.
class BadReplica : public Replicas, public testing::WithParamInterface<std::string> {
 protected:
  void expect_retired(const Finished& job) {
    EXPECT_TRUE(job.said({"retired", name_of("X")}));
    EXPECT_TRUE(job.said({"redundancy is reduced"}));
    EXPECT_FALSE(job.said({"transient fault", name_of("A")}));
    EXPECT_EQ(job.report.at("retired_replicas"), 1);
  }
};

TEST_P(BadReplica, StuckOneIsRetired) {
  inject(kStuck);
  const Finished job = run(GetParam(), {"stateful"});
  expect_corrected(job);
  expect_retired(job);
}

TEST_P(BadReplica, StuckOneDoesNotPassForANondeterministicKernel) {
  inject(kStuck);
  const Finished job = run(GetParam(), {"scenarios", "timer", "10"});
  if (job.status == 0) {
    expect_retired(job);
  } else {
    expect_uncorrectable(job);
  }
  EXPECT_FALSE(job.said({"nondeterministic", "stir"}));
}

TEST_P(BadReplica, KilledOneIsRetired) {
  inject("transfer=0,seed=1");
  Subprocess running = start(GetParam(), {"stateful", "100", "10"});
  ASSERT_TRUE(running.await_output("step 5\n"));
  running.signal(SIGSTOP);
  const std::vector<pid_t> servers = site().faulty_daemon().job_server_pids();
  ASSERT_EQ(servers.size(), 1);
  kill(servers[0], SIGKILL);
  running.signal(SIGCONT);
  const Finished job = finish(running);
  expect_passed(job);
  expect_retired(job);
}

INSTANTIATE_TEST_SUITE_P(In, BadReplica, testing::Values("X,A", "A,X", "X,A,B", "A,B,X"), name_of_servers);

using Diagnosis = Replicas;

TEST_F(Diagnosis, TwoBadReplicasAreAnError) {
  for (const std::string& faults :
       {kStuck, std::string("memory=1,seed=1"), std::string("transfer=1,seed=1")}) {
    // With one real GPU, X and Y are the same one, and its defect agrees with itself.
    if (faults == kStuck && uses_real_gpu()) continue;
    SCOPED_TRACE(faults);
    inject(faults);
    const Finished job = run("X,Y", {"scenarios", "steps", "20"});
    expect_uncorrectable(job);
    EXPECT_TRUE(job.said({"cannot settle"}));
    EXPECT_FALSE(job.said({"is nondeterministic"}));
    if (HasFailure()) break;
  }
}

TEST_F(Diagnosis, LosingEveryReplicaIsAnError) {
  Subprocess running = start("A,B", {"stateful", "100000", "10"});
  ASSERT_TRUE(running.await_output("step 5\n"));
  site().daemon().process().signal(SIGKILL);
  const Finished job = finish(running);
  EXPECT_EQ(job.status, 1);
  EXPECT_THAT(job.out, HasSubstr("cudaMemcpy"));
  EXPECT_TRUE(job.said({"127.0.0.1"}));
}

TEST_F(Diagnosis, NondeterministicKernelIsNamedAndCounted) {
  for (const char* servers : {"A,B", "A,B,A"}) {
    SCOPED_TRACE(servers);
    const Finished job = run(servers, {"scenarios", "timer", "10"});
    expect_passed(job);
    EXPECT_TRUE(job.said({"nondeterministic", "store_time"}));
    EXPECT_FALSE(job.said({"nondeterministic", "stir"}));
    EXPECT_EQ(job.report.at("unverified_steps"), 10);
    EXPECT_EQ(job.report.at("retired_replicas"), 0);
    if (HasFailure()) break;
  }
}

// The sums may happen to agree, but a difference must be put down to the kernel.
TEST_F(Diagnosis, FloatAtomicsRetireNoReplica) {
  const Finished job = run("A,B", {"scenarios", "float_atomics", "10"});
  expect_passed(job);
  EXPECT_EQ(job.said({"nondeterministic", "sum_in_any_order"}), job.report.at("unverified_steps") > 0);
  EXPECT_EQ(job.report.at("retired_replicas"), 0);
}

TEST_F(Diagnosis, StrictModeRefusesANondeterministicKernel) {
  const Finished job = run("A,B", {"scenarios", "timer", "10"}, {{"DSCUDA_STRICT", "1"}});
  expect_uncorrectable(job);
  EXPECT_TRUE(job.said({"nondeterministic", "store_time"}));
}

TEST_F(Diagnosis, StrictModeStillCorrectsFaults) {
  inject("transfer=0.03,memory=0.03,seed=1");
  expect_corrected(run("X,A", {"scenarios", "steps", "200"}, {{"DSCUDA_STRICT", "1"}}));
}

TEST_F(Diagnosis, InKernelHeapGetsDetectionOnly) {
  inject("memory=0.1,seed=1");
  expect_passed(run("A,B", {"heap", "100"}));
  const Finished job = run("X,A", {"heap", "100"});
  expect_uncorrectable(job);
  EXPECT_TRUE(job.said({"heap"}));
  EXPECT_THAT(job.out, Not(HasSubstr("WRONG")));
}

}  // namespace
}  // namespace dscuda::test
