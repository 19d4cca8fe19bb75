// The fixture of the replica tests. A and B are sound GPUs, X and Y faulty ones (tests/programs/site.h).
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/programs/finished.h"
#include "tests/programs/site.h"

namespace dscuda::test {

class Replicas : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  void inject(const std::string& faults);  // Starts new daemons.
  Site& site();
  std::string name_of(const std::string& letter) { return site().expand(letter); }

  // The command's first word is a test program, or a path.
  Subprocess start(const std::string& servers, const std::vector<std::string>& command,
                   Environment environment = {});
  Finished finish(Subprocess& job);
  Finished run(const std::string& servers, const std::vector<std::string>& command,
               const Environment& environment = {});

 private:
  TempDir folder_;
  std::optional<Site> site_;
  std::string last_job_;
};

std::string name_of_servers(const testing::TestParamInfo<std::string>& info);

void expect_corrected(const Finished& job);  // It met faults, and passed with no step taken on trust.

void expect_uncorrectable(const Finished& job);

}  // namespace dscuda::test
