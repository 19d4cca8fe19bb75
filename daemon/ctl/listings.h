// The nodes and the jobs of a survey, for people and for programs.
#pragma once

#include <nlohmann/json.hpp>

#include "daemon/ctl/command.h"
#include "daemon/ctl/survey.h"
#include "daemon/ctl/table.h"

namespace dscuda::ctl {

struct Listing {
  Table table;
  nlohmann::ordered_json json = nlohmann::ordered_json::array();
};

Inquiry inquiry_for_listing(const Invocation& invocation, bool with_jobs);
Listing node_listing(const std::vector<NodeReport>& reports);
Listing job_listing(const std::vector<NodeReport>& reports);

}  // namespace dscuda::ctl
