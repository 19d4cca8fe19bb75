#include "tests/programs/finished.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/programs/site.h"

namespace dscuda::test {

using testing::HasSubstr;

bool Finished::said(const std::vector<std::string>& parts) const {
  std::istringstream lines(err);
  for (std::string line; std::getline(lines, line);) {
    const auto has = [&](const std::string& part) { return line.find(part) != std::string::npos; };
    if (line.starts_with("dscuda:") && std::all_of(parts.begin(), parts.end(), has)) return true;
  }
  return false;
}

std::string Finished::text() const { return describe(*this) + "\nreport: " + nlohmann::json(report).dump(); }

Finished await_finish(Subprocess& job, const std::filesystem::path& report) {
  Finished finished{job.wait(2 * kPatience)};
  const std::string text = read_file(report);
  const nlohmann::json values = nlohmann::json::parse(text.empty() ? "{}" : text);
  for (const auto& entry : values.items()) {
    if (entry.value().is_number_integer()) finished.report[entry.key()] = entry.value();
  }
  return finished;
}

void expect_passed(const Finished& job) {
  EXPECT_EQ(job.status, 0);
  EXPECT_EQ(occurrences(job.out, "PASS"), 1);
}

void expect_error(const Finished& job, const std::string& error) {
  EXPECT_EQ(job.status, 3);
  EXPECT_THAT(job.out, HasSubstr(error));
}

}  // namespace dscuda::test
