// The history that `history` and `plan` work on: the daemons', that of files, or an invented one.
#pragma once

#include <nlohmann/json.hpp>

#include "common/history/trace.h"
#include "daemon/ctl/command.h"

namespace dscuda::ctl {

struct PoolHistory {
  // Each is covered from its first record, or `from` if that is later, until `to`. One without records is
  // empty.
  std::vector<history::Trace> gpus;
  history::Time from = 0;
  history::Time to = 0;
  std::optional<std::uint64_t> synthetic_seed;
  int exit_code = kSuccess;  // A daemon that fails is named on standard error, and left out.

  // Every output starts with one of these, which label what is synthetic.
  std::string title() const;
  nlohmann::ordered_json json() const;
};

PoolHistory gather_history(const Invocation& invocation, double default_days);

std::string moment_text(history::Time time);  // Local time, to the minute.
std::string json_name(history::State state);

}  // namespace dscuda::ctl
