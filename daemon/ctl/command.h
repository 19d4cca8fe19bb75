// What dscudactl's commands have in common.
#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace dscuda::ctl {

enum ExitCode {
  kSuccess = 0,
  kFailure = 1,
  kBadUsage = 2,
  kUnreachable = 3,
  kCannotExecute = 126,
  kNotFound = 127
};

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Invocation {
  std::map<std::string, std::string> flags;  // A switch has an empty value.
  std::vector<std::string> program;          // For `run`.
};

int run_program(const Invocation& invocation);
int print_environment(const Invocation& invocation);
int list_nodes(const Invocation& invocation);
int list_jobs(const Invocation& invocation);
int keygen(const Invocation& invocation);
int doctor(const Invocation& invocation);

}  // namespace dscuda::ctl
