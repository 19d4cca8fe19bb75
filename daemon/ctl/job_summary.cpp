#include "daemon/ctl/job_summary.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/servers/text_file.h"
#include "daemon/ctl/command.h"

namespace dscuda::ctl {
namespace {

// Ages are compared, never clocks, and the delay of each answer counts toward "yes".
bool was_made_for(const JobServer& server, const JobServer& source) {
  if (!source.status.move) return false;
  constexpr std::chrono::milliseconds kRounding{1};
  const MoveStatus& move = *source.status.move;
  const bool since_start =
      server.node->answered - server.status.age >= source.node->asked - move.age - kRounding;
  const bool before_end = server.node->asked - server.status.age <=
                          source.node->answered - move.age + move.duration + 2 * kRounding;
  return since_start && (before_end || !move.is_over());
}

}  // namespace

bool JobSummary::is_moving() const {
  return std::any_of(servers.begin(), servers.end(),
                     [](const JobServer& server) { return server.is_leaving(); });
}

std::vector<JobSummary> summarize(const std::vector<NodeReport>& reports) {
  std::vector<JobSummary> jobs;
  for (const NodeReport& report : reports) {
    for (const JobStatus& part : report.jobs) {
      auto job = std::find_if(jobs.begin(), jobs.end(), [&](const JobSummary& other) {
        return other.id == part.id && other.user == part.user;
      });
      if (job == jobs.end()) job = jobs.insert(job, {part.id, part.user, part.program});
      job->age = std::max(job->age, part.age);
      job->servers.push_back({&report, part});
    }
  }
  for (JobSummary& job : jobs) {
    for (JobServer& server : job.servers) {
      server.is_arriving = !server.status.move &&
                           std::any_of(job.servers.begin(), job.servers.end(),
                                       [&](const JobServer& source) { return was_made_for(server, source); });
    }
  }
  return jobs;
}

JobSummary find_job(const std::vector<NodeReport>& reports, const std::string& name) {
  const std::size_t slash = name.find('/');
  const std::string id = name.substr(slash + 1);
  if (id.empty()) throw UsageError("a job's id cannot be empty");
  std::vector<JobSummary> jobs = summarize(reports);
  std::erase_if(jobs, [&](const JobSummary& job) {
    return !job.id.starts_with(id) || (slash != std::string::npos && job.user != name.substr(0, slash));
  });
  if (std::any_of(jobs.begin(), jobs.end(), [&](const JobSummary& job) { return job.id == id; }))
    std::erase_if(jobs, [&](const JobSummary& job) { return job.id != id; });
  if (jobs.size() == 1) return jobs[0];
  if (jobs.empty()) {
    print_failures(reports);
    const int code = exit_code_of(reports);
    throw Failure(
        code == kSuccess ? kNoSuchJob : code,
        fmt::format("no job '{}' is visible to you on the daemons that answered. Try: dscudactl jobs",
                    printable(name, 80)));
  }
  std::string names;
  for (const JobSummary& job : jobs) names += fmt::format(" {}/{}", job.user, job.id);
  throw Failure(kNoSuchJob,
                fmt::format("'{}' fits several jobs. Name one of:{}", printable(name, 80), names));
}

std::string names_of(const std::vector<JobServer>& servers) {
  std::string names;
  for (const JobServer& server : servers) names += (names.empty() ? "" : " ") + server.name();
  return names;
}

}  // namespace dscuda::ctl
