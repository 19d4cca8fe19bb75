// Asks the configured daemons side by side, so that dead nodes cost one timeout rather than one each.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/error.h"
#include "common/control/daemon_client.h"

namespace dscuda::ctl {

struct NodeReport {
  ServerName node;                   // Its GPU index means nothing.
  std::vector<unsigned> named_gpus;  // Those of its GPUs that the server list names.
  std::optional<Error> failure;

  std::string release;
  bool authenticated = false;
  NodeStatus status;
  std::vector<JobStatus> jobs;

  std::string name() const;                // HOST[@PORT].
  std::string server(unsigned gpu) const;  // HOST[@PORT]:GPU.
};

enum class Question { status, jobs };

// One report for each daemon in the server list, in its order; without a list, for this machine's.
std::vector<NodeReport> survey(Question question, const std::optional<Credentials>& credentials);

int exit_code_of(const std::vector<NodeReport>& reports);

}  // namespace dscuda::ctl
