#include "tests/replicas/replicas.h"

namespace dscuda::test {

void Replicas::SetUp() {
  if (backend() == Backend::local) GTEST_SKIP() << "there is no server";
}

void Replicas::TearDown() {
  if (HasFailure()) std::printf("The last job: %s\n", last_job_.c_str());
}

void Replicas::inject(const std::string& faults) { site_.emplace(Mode{.faults = faults}); }

Site& Replicas::site() { return site_ ? *site_ : site_.emplace(); }

Subprocess Replicas::start(const std::string& servers, const std::vector<std::string>& command,
                           Environment environment) {
  std::filesystem::remove(folder_ / "report.json");
  environment.insert({{"DSCUDA_SERVER", site().expand(servers)}, {"DSCUDA_REPORT", folder_ / "report.json"}});
  const Program program = command[0].starts_with('/') ? Program{command[0]} : test_program(command[0]);
  return site().start(program, {command.begin() + 1, command.end()}, environment);
}

Finished Replicas::finish(Subprocess& job) {
  Finished finished = await_finish(job, folder_ / "report.json");
  last_job_ = finished.text();
  return finished;
}

Finished Replicas::run(const std::string& servers, const std::vector<std::string>& command,
                       const Environment& environment) {
  Subprocess job = start(servers, command, environment);
  return finish(job);
}

std::string name_of_servers(const testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::erase(name, ',');
  return name;
}

void expect_corrected(const Finished& job) {
  expect_passed(job);
  EXPECT_GT(job.report.at("mismatches"), 0);
  EXPECT_EQ(job.report.at("unverified_steps"), 0);
  EXPECT_FALSE(job.said({"nondeterministic"}));
}

void expect_uncorrectable(const Finished& job) { expect_error(job, "cudaErrorECCUncorrectable"); }

}  // namespace dscuda::test
