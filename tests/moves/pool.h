// The fixture of the tests that move jobs: daemons that are started as they are named, and one job.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/programs/finished.h"
#include "tests/programs/site.h"

namespace dscuda::test {

class Pool : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  // The flags count the first time.
  TestDaemon& node(int index, const std::vector<std::string>& flags = {});
  std::string gpu(int index) { return node(index).server(); }

  // Returns once the job has printed `sign`. It runs on node 0 unless the environment says otherwise.
  void start(const std::vector<std::string>& command, Environment environment = {},
             const std::string& sign = "ready\n");
  Subprocess& job() { return job_.value(); }
  Finished finish();  // Asks it to stop.
  Finished await_end();
  void reset();  // For the scenario `twice`. Returns once it is ready again.
  std::filesystem::path report_path() const { return folder_ / "report.json"; }

  // dscudactl, knowing every node that runs.
  std::vector<std::string> control_command(const std::vector<std::string>& arguments);
  Environment control_environment();
  Outcome control(const std::vector<std::string>& arguments);
  std::string job_id();
  Outcome migrate(int to) { return control({"migrate", job_id(), "--to", gpu(to)}); }

  void kill_node(int index);
  void await_job_on(int index);

  Environment node_environment;  // For those that start later.

 private:
  TempDir folder_;
  std::map<int, TestDaemon> nodes_;
  std::optional<Subprocess> job_;
  std::string id_;
  std::string last_job_;
};

// A scenario of the traveller, with its number after a space.
std::vector<std::string> traveller(const std::string& scenario);
std::string name_of_scenario(const testing::TestParamInfo<std::string>& info);

// For the scenario `printing`.
void expect_each_line_once(const Finished& job);

inline const auto kActivities = testing::Values("objects", "churn", "resident 64", "waiting 300", "flood",
                                                "asleep", "copying 8", "remapping");

}  // namespace dscuda::test
