#include "tests/moves/pool.h"

#include <csignal>
#include <nlohmann/json.hpp>

namespace dscuda::test {

void Pool::SetUp() {
  if (backend() == Backend::local) GTEST_SKIP() << "there is no server";
}

void Pool::TearDown() {
  if (!HasFailure() || !job_) return;
  std::printf("The job: %s\n", last_job_.empty() ? describe(job_->wait({})).c_str() : last_job_.c_str());
}

TestDaemon& Pool::node(int index, const std::vector<std::string>& flags) {
  return nodes_.try_emplace(index, flags, node_environment).first->second;
}

void Pool::start(const std::vector<std::string>& command, Environment environment, const std::string& sign) {
  std::vector<std::string> words{bin_path("dscudactl"), "run", "--", test_program(command[0]).path};
  words.insert(words.end(), command.begin() + 1, command.end());
  environment.insert(
      {{"DSCUDA_SERVER", gpu(0)}, {"DSCUDA_REPORT", report_path()}, {"CUDA_VISIBLE_DEVICES", ""}});
  environment.merge(control_environment());
  id_.clear();
  if (!job_.emplace(words, environment).await_output(sign)) throw std::runtime_error("the job did not start");
}

void Pool::reset() {
  job().signal(SIGUSR1);
  ASSERT_TRUE(job().await_output("ready\nready\n"));
}

Finished Pool::finish() {
  job().signal(SIGUSR1);
  return await_end();
}

Finished Pool::await_end() {
  Finished finished = await_finish(job(), report_path());
  last_job_ = finished.text();
  return finished;
}

std::vector<std::string> Pool::control_command(const std::vector<std::string>& arguments) {
  std::vector<std::string> words{bin_path("dscudactl")};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return words;
}

Environment Pool::control_environment() {
  std::string servers;
  for (auto& [index, daemon] : nodes_) {
    if (daemon.process().running()) servers += daemon.server() + " ";
  }
  return {{"DSCUDA_SERVER", servers},
          {"DSCUDA_SERVER_CONF", std::nullopt},
          {"DSCUDA_SERVER_SPARE", std::nullopt},
          {"DSCUDA_CREDENTIALS", std::nullopt},
          {"XDG_CONFIG_HOME", folder_ / "no-configuration"}};
}

Outcome Pool::control(const std::vector<std::string>& arguments) {
  return run(control_command(arguments), control_environment());
}

std::string Pool::job_id() {
  if (id_.empty()) id_ = nlohmann::json::parse(control({"jobs", "--json"}).out).at(0).at("id");
  return id_;
}

void Pool::kill_node(int index) {
  node(index).process().signal(SIGKILL);
  node(index).process().wait();
}

void Pool::await_job_on(int index) {
  ASSERT_TRUE(eventually([&] { return !node(index).job_server_pids().empty() || !job().running(); }));
}

std::vector<std::string> traveller(const std::string& scenario) {
  const std::size_t space = scenario.find(' ');
  if (space == std::string::npos) return {"traveller", scenario};
  return {"traveller", scenario.substr(0, space), scenario.substr(space + 1)};
}

void expect_each_line_once(const Finished& job) {
  std::string expected = "device 1\nready\n";
  for (int step = 2; step <= occurrences(job.out, "device"); ++step)
    expected += "device " + std::to_string(step) + "\n";
  EXPECT_EQ(job.status, 0);
  EXPECT_EQ(job.out, expected + "PASS printing\n");
}

std::string name_of_scenario(const testing::TestParamInfo<std::string>& info) {
  return traveller(info.param)[1];
}

}  // namespace dscuda::test
