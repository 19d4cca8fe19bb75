// The fixture of the tests in network namespaces: a cluster's keys, a subnet, and a desk on it at
// 10.1.0.100, where programs and dscudactl run. GPUs are always emulated.
#pragma once

#include <gtest/gtest.h>

#include <list>
#include <memory>

#include "tests/network/network.h"
#include "tests/support/expectations.h"
#include "tests/support/scoped_variable.h"
#include "tests/support/test_daemon.h"

namespace dscuda::test {

struct Node {
  void kill();  // The daemon and its servers, at once.

  Machine machine;
  Cable* cable = nullptr;
  std::unique_ptr<TestDaemon> daemon;
  std::string server;  // Its GPU 0.
};

class Pool : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  // A machine on the subnet, with a daemon on the default ports unless `flags` say otherwise.
  Node& add_node(const std::string& address, const std::vector<std::string>& flags = {});
  std::unique_ptr<TestDaemon> start_daemon(const Machine& machine,
                                           const std::vector<std::string>& flags = {});
  std::unique_ptr<Subprocess> start_ctl(std::vector<std::string> words, const Environment& environment = {});

  TempDir dir;
  std::string keys = dir / "dscuda";
  std::optional<Switch> subnet;
  std::optional<Machine> desk;
  Cable* desk_cable = nullptr;

 private:
  std::list<Node> nodes_;
  ScopedVariable config_home_{"XDG_CONFIG_HOME", dir.path()};
  ScopedVariable no_credentials_{"DSCUDA_CREDENTIALS", std::nullopt};
  ScopedVariable no_servers_{"DSCUDA_SERVER", std::nullopt};
  ScopedVariable no_server_file_{"DSCUDA_SERVER_CONF", std::nullopt};
  std::optional<ScopedVariable> discovery_;
};

}  // namespace dscuda::test
