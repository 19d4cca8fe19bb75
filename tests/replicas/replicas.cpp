#include "tests/replicas/replicas.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

namespace dscuda::test {

using testing::HasSubstr;

bool Finished::said(const std::vector<std::string>& parts) const {
  std::istringstream lines(err);
  for (std::string line; std::getline(lines, line);) {
    const auto has = [&](const std::string& part) { return line.find(part) != std::string::npos; };
    if (line.starts_with("dscuda:") && std::all_of(parts.begin(), parts.end(), has)) return true;
  }
  return false;
}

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
  Finished finished{job.wait(2 * kPatience)};
  const std::string text = read_file(folder_ / "report.json");
  const nlohmann::json report = nlohmann::json::parse(text.empty() ? "{}" : text);
  for (const auto& entry : report.items()) {
    if (entry.value().is_number_integer()) finished.report[entry.key()] = entry.value();
  }
  last_job_ = describe(finished) + "\nreport: " + report.dump();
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

void expect_passed(const Finished& job) {
  EXPECT_EQ(job.status, 0);
  EXPECT_EQ(occurrences(job.out, "PASS"), 1);
}

void expect_corrected(const Finished& job) {
  expect_passed(job);
  EXPECT_GT(job.report.at("mismatches"), 0);
  EXPECT_EQ(job.report.at("unverified_steps"), 0);
  EXPECT_FALSE(job.said({"nondeterministic"}));
}

void expect_error(const Finished& job, const std::string& error) {
  EXPECT_EQ(job.status, 3);
  EXPECT_THAT(job.out, HasSubstr(error));
}

void expect_uncorrectable(const Finished& job) { expect_error(job, "cudaErrorECCUncorrectable"); }

}  // namespace dscuda::test
