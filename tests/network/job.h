// The fixture of the tests in which a running job meets trouble. The job is resident.cu, and starts on
// `source`.
#pragma once

#include "common/control/daemon_client.h"
#include "tests/network/pool.h"

namespace dscuda::test {

constexpr std::size_t kBallastBytes = 4 * kMiB;  // Little enough to be copied in one round.

class RunningJob : public Pool {
 protected:
  void SetUp() override;
  void TearDown() override;

  static Environment recovery_on(const Node& spare);

  void start_job(Environment environment = {});  // Returns once it is under way.
  bool makes_steps();                            // Whether it goes on from here.
  bool runs_on(const Node& node);
  JobStatus status_on(const Node& node);
  std::unique_ptr<Subprocess> start_move(const Node& to);

  void expect_to_finish(int migrations, int failovers);
  void expect_to_fail_naming(const Node& node);

  Node* source = nullptr;
  std::unique_ptr<Subprocess> job;
};

}  // namespace dscuda::test
