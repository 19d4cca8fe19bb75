// Two daemons, both in DSCUDA_SERVER, and a dscudactl that runs while the test plays the jobs.
#pragma once

#include <nlohmann/json.hpp>

#include "tests/daemon/mock_client.h"

namespace dscuda::test {

class PoolFixture : public DaemonFixture {
 protected:
  void start_pool(const std::vector<std::string>& flags = {}) {
    start(flags);
    other = std::move(daemon);
    start(flags);
    servers.emplace("DSCUDA_SERVER", daemon->server() + " " + other->server());
  }

  static Subprocess begin(std::vector<std::string> words, const Environment& environment = {}) {
    words.insert(words.begin(), bin_path("dscudactl"));
    return Subprocess(words, environment);
  }

  static nlohmann::json listing(const std::string& command, const Environment& environment = {}) {
    return nlohmann::json::parse(begin({command, "--json"}, environment).wait().out);
  }

  static testing::AssertionResult ends_with(const Outcome& outcome, int status, std::string_view text) {
    if (outcome.status == status) return contains(outcome.out + outcome.err, text);
    return testing::AssertionFailure() << "status " << outcome.status << ": " << outcome.out << outcome.err;
  }

  std::unique_ptr<TestDaemon> other;
  std::optional<ScopedVariable> servers;
};

}  // namespace dscuda::test
