// `kill`: ends a job on every node at once, since the loss of just one server would make it fail over.
#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <nlohmann/json.hpp>

#include "daemon/ctl/command.h"
#include "daemon/ctl/job_summary.h"

namespace dscuda::ctl {
namespace {

constexpr int kMaxRounds = 3;

void end_servers(const JobSummary& job) {
  std::map<const NodeReport*, std::vector<std::uint64_t>> serials;
  for (const JobServer& server : job.servers) serials[server.node].push_back(server.status.serial);
  std::vector<std::future<void>> requests;
  requests.reserve(serials.size());
  for (const auto& entry : serials)
    requests.push_back(std::async(std::launch::async, [&] { entry.first->daemon->end_job(entry.second); }));
  for (std::future<void>& request : requests) request.get();
}

// A job that was moving or failing over may have gained a server since it was listed.
void end_latecomers(const JobSummary& job, const Inquiry& inquiry) {
  for (int round = 0; round < kMaxRounds; ++round) {
    const std::vector<NodeReport> reports = survey(inquiry);
    const std::vector<JobSummary> jobs = summarize(reports);
    const auto rest = std::find_if(jobs.begin(), jobs.end(), [&](const JobSummary& other) {
      return other.id == job.id && other.user == job.user;
    });
    if (rest == jobs.end()) return;
    end_servers(*rest);
  }
  throw Failure(kFailure,
                fmt::format("job {} keeps asking for new servers. To stop it: dscudactl keygen --revoke {}",
                            job.id, job.user));
}

}  // namespace

int kill_job(const Invocation& invocation) {
  const Inquiry inquiry{.credentials = find_client_credentials(Role::admin), .with_jobs = true};
  const std::vector<NodeReport> reports = survey(inquiry);
  const JobSummary job = find_job(reports, invocation.operand.value());
  end_servers(job);
  end_latecomers(job, inquiry);
  if (invocation.flags.contains("json")) {
    nlohmann::ordered_json json{{"id", job.id}};
    for (const JobServer& server : job.servers) json["servers"].push_back(server.name());
    fmt::print("{}\n", json.dump(2));
  } else {
    fmt::print("Ended job {} on {}\n", job.id, names_of(job.servers));
  }
  print_failures(reports);
  return exit_code_of(reports);
}

}  // namespace dscuda::ctl
