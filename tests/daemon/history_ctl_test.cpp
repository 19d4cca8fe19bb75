// History as the users of dscudad and dscudactl meet it.
#include <nlohmann/json.hpp>

#include "common/history/store.h"
#include "daemon/state_dir.h"
#include "tests/daemon/fixture.h"

namespace dscuda::test {
namespace {

using history::State;

class History : public DaemonFixture {
 protected:
  nlohmann::json json(std::vector<std::string> words) {
    words.emplace_back("--json");
    return nlohmann::json::parse(ctl(words).out);
  }

  void record(const std::string& path, const history::Series& series, const history::Records& records) {
    history::Store(path, history::Store::Mode::write).append({series}, {records}, 0, {});
  }

  std::string file = dir / ("history-" + daemon::host_name() + ".db");
};

TEST_F(History, FollowsADonorThroughNvml) {
  std::filesystem::create_symlink(data_path("libfake_nvml.so"), dir / "libnvidia-ml.so.1");
  write_file(dir / "load", "0");
  start({}, {{"ECHO_REAL_GPU", "1"},
             {"LD_LIBRARY_PATH", libraries + ":" + dir.path().string()},
             {"FAKE_NVML_LOAD", dir / "load"}});
  const auto records = [&](const char* state) {
    return eventually([&] { return json({"history", daemon->server()})["gpus"][0]["seconds"][state] > 0; });
  };
  EXPECT_TRUE(records("idle"));
  EXPECT_TRUE(contains(ctl({"top", "--once"}).out, "idle for "));
  write_file(dir / "load", "95");
  EXPECT_TRUE(records("busy"));
  EXPECT_EQ(json({"nodes"})[0]["gpus"][0]["donor"], "busy");
}

TEST_F(History, ComesInPagesWithTheGapSinceTheLastRun) {
  const history::Time then = std::time(nullptr) - 3 * history::kDay;
  record(
      file, {0, "emulated-0"},
      {{{then, then + 100, State::idle}, {then + history::kDay - 5, then + history::kDay + 5, State::busy}},
       {{.time = then + 30, .input = 1}}});
  start({"--state-dir", dir.path(), "--dedicated"});
  EXPECT_EQ(json({"nodes"})[0]["gpus"][0]["donor"], "dedicated");
  auto gpu = json({"history"})["gpus"][0];
  EXPECT_EQ(gpu["seconds"]["idle"], 100);
  EXPECT_EQ(gpu["seconds"]["busy"], 10);
  EXPECT_EQ(gpu["timeline"][3]["state"], "off");
  EXPECT_EQ(gpu["samples"][0]["input"], true);
  EXPECT_TRUE(gpu["samples"][0]["frame_rate"].is_null());
}

TEST_F(History, IsForAdminsAndInputIsForTheOwner) {
  ASSERT_EQ(ctl({"keygen"}).status, 0);
  const std::string keys = dir / "config/dscuda";
  const history::Time then = std::time(nullptr) - 100;
  record(file, {0, "emulated-0"}, {{{then, then + 50, State::idle}}, {{.time = then + 30, .input = 1}}});
  const auto input = [&](const DaemonClient& client) {
    return client.read_history(0, then, then + 50).records.samples.at(0).input;
  };
  const auto member = [&](const char* key) { return DaemonClient(server(), read_credentials(keys + key)); };

  start({"--state-dir", dir.path(), "--credentials", keys});
  EXPECT_TRUE(fails([&] { input(member("/user.key")); }, ErrorKind::failed, "only an admin"));
  EXPECT_EQ(input(member("/admin.key")), -1);
  EXPECT_EQ(input(DaemonClient::as_owner(server()).value()), 1);
  EXPECT_TRUE(
      fails([&] { member("/admin.key").read_history(0, 0, then); }, ErrorKind::failed, "up to a day"));
  EXPECT_TRUE(fails([&] { member("/admin.key").read_history(1, 0, 0); }, ErrorKind::failed, "up to a day"));
  start({"--state-dir", dir.path(), "--credentials", keys, "--share-input"});
  EXPECT_EQ(input(member("/admin.key")), 1);
}

TEST_F(History, ADamagedFileStopsNoJob) {
  write_file(file, std::string(5000, 'x'));
  start({"--state-dir", dir.path()});
  EXPECT_TRUE(logs("cannot use the history in " + file));
  Lane lane = open_job();
  EXPECT_TRUE(echoes(lane));
  const Outcome outcome = ctl({"history"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(contains(outcome.err, "Move it aside"));
  EXPECT_EQ(read_file(file), std::string(5000, 'x'));
}

TEST_F(History, CanBeTurnedOff) {
  start({"--state-dir", dir.path(), "--history-days", "0"});
  EXPECT_TRUE(contains(ctl({"plan"}).err, "keeps no history"));
  daemon.reset();
  EXPECT_FALSE(std::filesystem::exists(file));
}

TEST_F(History, FilesArePlannedAndPlottedWithTheirTextAsText) {
  const history::Records records{{{0, 900, State::idle}, {900, 1000, State::busy}}};
  record(dir / "a.db", {1, "one", "<script>&\033", 0, "</text>"}, records);
  record(dir / "a.db", {2, "one", "a"}, records);
  record(dir / "b.db", {1, "two", "b"}, records);
  auto plan = json({"plan", "--file", dir.path()});
  EXPECT_EQ(plan["synthetic"], false);
  EXPECT_EQ(plan["gpus"].size(), 2U);
  EXPECT_DOUBLE_EQ(plan["worth"]["screensaver"].get<double>(), 1.2);
  EXPECT_DOUBLE_EQ(plan["worth"]["cooperative"].get<double>(), 1.8);
  EXPECT_TRUE(plan["selection"]["better"].is_null());

  EXPECT_TRUE(
      contains(ctl({"history", "--file", dir / "a.db", "--plot", dir / "a.svg"}).out, "<script>&\\x1b@1:0"));
  EXPECT_TRUE(contains(read_file(dir / "a.svg"), ">&#60;script&#62;&#38;\\x1b@1:0 (&#60;/text&#62;)<"));
  EXPECT_TRUE(
      contains(ctl({"history", "--file", dir / "a.db", "--plot", dir / "a.db"}).err, "is a database"));
}

TEST_F(History, WhatIsSyntheticSaysSo) {
  EXPECT_TRUE(contains(ctl({"history", "--synthetic", "1", "--plot", dir / "a.svg"}).out, "SYNTHETIC"));
  EXPECT_TRUE(contains(read_file(dir / "a.svg"), "SYNTHETIC"));
  EXPECT_TRUE(contains(ctl({"plan", "--synthetic", "1", "--days", "2"}).out, "SYNTHETIC: Worth"));
  for (const char* command : {"history", "plan"})
    EXPECT_EQ(json({command, "--synthetic", "1", "--days", "1"})["synthetic"], true);
}

TEST_F(History, RefusesBadInput) {
  using Words = std::vector<std::string>;
  for (const Words& words : {Words{"history", "--days", "nan"},
                             {"history", "--days", "367"},
                             {"plan", "--task", "0"},
                             {"plan", "--gpus", "2"},
                             {"plan", "--synthetic", "1", "--file", "x"},
                             {"history", "auto"}})
    EXPECT_EQ(ctl(words).status, 2) << words[1];
  EXPECT_TRUE(contains(ctl({"plan", "--file", dir / "missing"}).err, "No such file"));
  for (const Words& flags :
       {Words{"--history-size", "1K"}, {"--history-days", "367"}, {"--max-slice-blocks", "0"}})
    EXPECT_EQ(run_daemon(flags).status, 2) << flags[0];
}

}  // namespace
}  // namespace dscuda::test
