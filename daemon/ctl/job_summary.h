// One program over all its servers, put together from what each daemon says.
//
// During a move the target is admitted under the job's id like any other server, and its daemon cannot tell
// that it is half made. It is known here by having been admitted during a move that another server reports.
#pragma once

#include "daemon/ctl/survey.h"

namespace dscuda::ctl {

struct JobServer {
  const NodeReport* node;
  JobStatus status;
  bool is_arriving = false;

  std::string name() const { return node->server(status.gpu); }
  bool is_leaving() const { return status.move && !status.move->is_over(); }
};

struct JobSummary {
  std::string id;
  std::string user;
  std::string program;
  std::chrono::milliseconds age{};  // Of its oldest server.
  std::vector<JobServer> servers;

  bool is_moving() const;
};

// The results point into `reports`.
std::vector<JobSummary> summarize(const std::vector<NodeReport>& reports);

// The job that [USER/]ID names, where a unique prefix of the id will do. Throws a Failure otherwise.
JobSummary find_job(const std::vector<NodeReport>& reports, const std::string& name);

std::string names_of(const std::vector<JobServer>& servers);

}  // namespace dscuda::ctl
