// `nodes` and `jobs`. A daemon that fails is named on standard error, and the others are still listed.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/servers/text_file.h"
#include "daemon/ctl/command.h"
#include "daemon/ctl/survey.h"
#include "daemon/ctl/table.h"

namespace dscuda::ctl {
namespace {

using Json = nlohmann::ordered_json;

// One program, over all its servers.
struct JobSummary {
  JobStatus first;
  std::vector<std::pair<std::string, int>> servers;  // Name and pid.
};

int finish(const Invocation& invocation, const Json& json, const Table& table,
           const std::vector<NodeReport>& reports) {
  if (invocation.flags.contains("json")) {
    fmt::print("{}\n", json.dump(2));
  } else {
    print_table(table);
  }
  for (const NodeReport& report : reports) {
    if (report.failure) fmt::print(stderr, "dscudactl: {}\n", report.failure->what());
  }
  return exit_code_of(reports);
}

std::vector<JobSummary> summarize(const std::vector<NodeReport>& reports) {
  std::vector<JobSummary> jobs;
  for (const NodeReport& report : reports) {
    for (const JobStatus& part : report.jobs) {
      auto job = std::find_if(jobs.begin(), jobs.end(), [&](const JobSummary& other) {
        return other.first.id == part.id && other.first.user == part.user;
      });
      if (job == jobs.end()) job = jobs.insert(job, {part});
      job->first.age_seconds = std::max(job->first.age_seconds, part.age_seconds);
      job->servers.emplace_back(report.server(part.gpu), part.server_pid);
    }
  }
  return jobs;
}

}  // namespace

int list_nodes(const Invocation& invocation) {
  const std::vector<NodeReport> reports = survey(Question::status, find_client_credentials(Role::admin));
  Json json = Json::array();
  Table table{{"SERVER", "GPU", "MEMORY", "CUDA", "NODE JOBS", "KIND"}};
  for (const NodeReport& report : reports) {
    if (report.failure) continue;
    const NodeStatus& status = report.status;
    Json gpus = Json::array();
    for (unsigned i = 0; i < status.gpus.size(); ++i) {
      const GpuDescription& gpu = status.gpus[i];
      gpus.push_back({{"server", report.server(i)},
                      {"name", printable(gpu.name)},
                      {"uuid", to_hex(bytes_of(gpu.uuid))},
                      {"memory_bytes", gpu.total_memory},
                      {"driver_version", gpu.driver_version},
                      {"emulated", gpu.emulated}});
      table.push_back({report.server(i), printable(gpu.name), fmt::format("{} MiB", gpu.total_memory / kMiB),
                       fmt::format("{}.{}", gpu.driver_version / 1000, gpu.driver_version % 1000 / 10),
                       fmt::format("{}/{}", status.job_count, status.max_jobs),
                       gpu.emulated ? "emulated" : "real"});
    }
    json.push_back({{"node", report.name()},
                    {"release", report.release},
                    {"authenticated", report.authenticated},
                    {"encrypted", status.encrypts_lanes},
                    {"jobs", status.job_count},
                    {"max_jobs", status.max_jobs},
                    {"gpus", gpus}});
  }
  return finish(invocation, json, table, reports);
}

int list_jobs(const Invocation& invocation) {
  const std::vector<NodeReport> reports = survey(Question::jobs, find_client_credentials(Role::admin));
  Json json = Json::array();
  Table table{{"ID", "USER", "AGE", "SERVERS", "PROGRAM"}};
  for (const JobSummary& summary : summarize(reports)) {
    const JobStatus& job = summary.first;
    Json servers = Json::array();
    std::string names;
    for (const auto& [name, pid] : summary.servers) {
      servers.push_back({{"server", name}, {"pid", pid}});
      names += (names.empty() ? "" : " ") + name;
    }
    json.push_back({{"id", job.id},
                    {"user", job.user},
                    {"program", job.program},
                    {"age_seconds", job.age_seconds},
                    {"servers", servers}});
    const std::uint64_t age = job.age_seconds;
    table.push_back({job.id, job.user, fmt::format("{}:{:02}:{:02}", age / 3600, age / 60 % 60, age % 60),
                     names, job.program});
  }
  return finish(invocation, json, table, reports);
}

}  // namespace dscuda::ctl
