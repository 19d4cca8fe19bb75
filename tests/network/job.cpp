#include "tests/network/job.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace dscuda::test {
namespace {

constexpr int kReportedError = 3;

}  // namespace

void RunningJob::SetUp() {
  Pool::SetUp();
  if (!IsSkipped() && !HasFailure()) source = &add_node("10.1.0.1");
}

void RunningJob::TearDown() {
  if (job && HasFailure()) {
    const std::string out = job->out();
    std::printf("The job's last output:\n%s%s",
                out.substr(out.size() - std::min<std::size_t>(out.size(), 100)).c_str(), job->err().c_str());
  }
  Pool::TearDown();
}

Environment RunningJob::recovery_on(const Node& spare) {
  return {{"DSCUDA_SERVER_SPARE", spare.server}, {"DSCUDA_CP_PERIOD", "0.2"}};
}

void RunningJob::start_job(Environment environment) {
  environment.insert({{"DSCUDA_SERVER", source->server},
                      {"DSCUDA_DISCOVERY", "off"},
                      {"DSCUDA_REPORT", dir / "report.json"},
                      {"DSCUDA_HISTORY_DIR", dir.path()}});
  job = start_ctl(
      {"run", "--", data_path("programs/resident"), dir.path(), std::to_string(kBallastBytes / kMiB)},
      environment);
  if (!job->await_output("step 30\n")) throw std::runtime_error("the job did not start");
}

bool RunningJob::makes_steps() {
  const std::string out = job->out();
  return job->await_output("step " + std::to_string(std::count(out.begin(), out.end(), '\n') + 3) + "\n");
}

bool RunningJob::runs_on(const Node& node) { return !node.daemon->job_server_pids().empty(); }

JobStatus RunningJob::status_on(const Node& node) {
  const Machine::Visit visit(*desk);
  const ServerName server = parse_server_list(node.server, "")[0].replicas[0][0];
  return DaemonClient(server, find_client_credentials(Role::admin)).jobs().at(0);
}

std::unique_ptr<Subprocess> RunningJob::start_move(const Node& to) {
  return start_ctl({"migrate", status_on(*source).id, "--to", to.server},
                   {{"DSCUDA_SERVER", source->server}, {"DSCUDA_DISCOVERY", "off"}});
}

void RunningJob::expect_to_finish(int migrations, int failovers) {
  ASSERT_TRUE(makes_steps());
  write_file(dir / "stop", "");
  const Outcome outcome = job->wait();
  ASSERT_EQ(outcome.status, 0);
  EXPECT_TRUE(outcome.out.ends_with("PASS resident\n"));
  const auto report = nlohmann::json::parse(read_file(dir / "report.json"));
  EXPECT_EQ(report.at("migrations"), migrations);
  EXPECT_EQ(report.at("failovers"), failovers);
  EXPECT_EQ(report.at("unverified_steps"), 0);
}

void RunningJob::expect_to_fail_naming(const Node& node) {
  const Outcome outcome = job->wait();
  EXPECT_EQ(outcome.status, kReportedError);
  EXPECT_TRUE(outcome.out.ends_with("cudaErrorDevicesUnavailable\n"));
  EXPECT_TRUE(contains(outcome.err, node.server));
}

}  // namespace dscuda::test
