// The history owns its data, and is bounded.
#include "tests/replicas/replicas.h"

namespace dscuda::test {
namespace {

class History : public Replicas {
 protected:
  static Environment spilling_to(const std::string& folder) {
    return {{"DSCUDA_HISTORY_MEMORY", "1"}, {"DSCUDA_HISTORY_DIR", folder}};
  }

  TempDir disk_;
};

TEST_F(History, ProgramMayReuseItsBuffers) {
  inject("memory=0.05,seed=1");
  for (const char* scenario : {"reuse_pageable", "reuse_pinned"}) {
    SCOPED_TRACE(scenario);
    const Finished job = run("X,A", {"scenarios", scenario, "400"});
    expect_corrected(job);
    EXPECT_GT(job.report.at("replays"), 0);
  }
}

TEST_F(History, IsReplayedFromDiskAndLeavesNoFile) {
  inject("memory=0.15,seed=1");
  const Finished job = run("X,A", {"scenarios", "large_uploads", "60"}, spilling_to(disk_.path()));
  expect_corrected(job);
  EXPECT_GT(job.report.at("replays"), 0);
  EXPECT_TRUE(std::filesystem::is_empty(disk_.path()));
}

TEST_F(History, FullDiskIsAClearError) {
  const Finished job =
      run("A,B", {"scenarios", "large_uploads_on_a_small_disk", "8"}, spilling_to(disk_.path()));
  expect_error(job, "cudaError");
  EXPECT_TRUE(job.said({disk_.path()}));
}

TEST_F(History, UnusableFolderIsAClearError) {
  write_file(disk_ / "file", "");
  const Finished job = run("A,B", {"scenarios", "large_uploads", "8"}, spilling_to(disk_ / "file/folder"));
  expect_error(job, "cudaError");
  EXPECT_TRUE(job.said({disk_ / "file/folder"}));
}

TEST_F(History, NeedsNoDiskWithinItsMemoryLimit) {
  expect_passed(run("A,B", {"scenarios", "large_uploads_on_a_small_disk", "8"}));
}

TEST_F(History, IsNotKeptWhenOnlyDetecting) {
  Environment environment = spilling_to(disk_.path());
  environment["DSCUDA_AUTOVERB"] = "0";
  const Finished job = run("A,B", {"scenarios", "large_uploads_on_a_small_disk", "8"}, environment);
  expect_passed(job);
  EXPECT_EQ(job.report.at("checkpoints"), 0);
}

TEST_F(History, CheckpointsFollowThePeriod) {
  const std::vector<std::string> command = {"scenarios", "latent", "200"};
  EXPECT_GE(run("A,B", command, {{"DSCUDA_CP_PERIOD", "0.02"}}).report.at("checkpoints"), 3);
  EXPECT_LE(run("A,B", command, {{"DSCUDA_CP_PERIOD", "3600"}}).report.at("checkpoints"), 1);
}

TEST_F(History, BadSettingsAreClearErrors) {
  const std::pair<const char*, const char*> settings[] = {
      {"DSCUDA_AUTOVERB", "maybe"},     {"DSCUDA_STRICT", "2x"},
      {"DSCUDA_CP_PERIOD", "soon"},     {"DSCUDA_CP_PERIOD", "-1"},
      {"DSCUDA_CP_PERIOD", "nan"},      {"DSCUDA_HISTORY_MEMORY", "-5"},
      {"DSCUDA_HISTORY_MEMORY", "1GB"}, {"DSCUDA_HISTORY_MEMORY", "99999999999999999999"}};
  for (const auto& [name, value] : settings) {
    SCOPED_TRACE(std::string(name) + "=" + value);
    const Finished job = run("A,B", {"scenarios", "steps", "1"}, {{name, value}});
    expect_error(job, "from cudaMalloc");
    EXPECT_TRUE(job.said({name, value}));
  }
}

}  // namespace
}  // namespace dscuda::test
