// A job that has ended, with its report.
#pragma once

#include <filesystem>

#include "tests/support/subprocess.h"

namespace dscuda::test {

struct Finished : Outcome {
  std::map<std::string, std::int64_t> report;  // The integers of DSCUDA_REPORT.

  // Whether one line from DS-CUDA has all of these.
  bool said(const std::vector<std::string>& parts) const;

  std::string text() const;  // For a failed test's output.
};

Finished await_finish(Subprocess& job, const std::filesystem::path& report);

void expect_passed(const Finished& job);
void expect_error(const Finished& job, const std::string& error);

}  // namespace dscuda::test
