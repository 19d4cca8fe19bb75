// A daemon whose servers are echo servers, and a home directory without credentials.
#pragma once

#include <memory>

#include "common/control/daemon_client.h"
#include "tests/support/expectations.h"
#include "tests/support/scoped_variable.h"
#include "tests/support/test_daemon.h"

namespace dscuda::test {

inline std::vector<GpuDescription> describe_node(const ServerName& server) {
  return DaemonClient(server, find_client_credentials(Role::user)).describe().gpus;
}

class DaemonFixture : public testing::Test {
 protected:
  DaemonFixture() {
    // A daemon runs the dscudasvr that lies beside it.
    std::filesystem::copy_file(bin_path("dscudad"), dscudad);
    std::filesystem::copy_file(test_dir() / "data/echo_server", dir / "dscudasvr");
  }

  void start(std::vector<std::string> flags = {}, const Environment& environment = {}) {
    flags.insert(flags.begin(), {"--emulate", "1"});
    daemon = std::make_unique<TestDaemon>(flags, environment, dscudad);
  }

  // Runs a daemon that is expected to end by itself.
  Outcome run_daemon(std::vector<std::string> flags) {
    flags.insert(flags.begin(),
                 {dscudad, "--port", "0", "--discovery-port", "0", "--state-dir", dir / "state"});
    return run(flags);
  }

  Outcome ctl(std::vector<std::string> words, Environment environment = {}) {
    words.insert(words.begin(), bin_path("dscudactl"));
    if (daemon) environment.emplace("DSCUDA_SERVER", daemon->server());
    return run(words, environment);
  }

  ServerName server(unsigned gpu = 0) const { return {"127.0.0.1", daemon->port(), gpu}; }
  Lane open_job(const std::string& id = "job") { return admit_job(server(), {id, "program"})->open_lane(0); }
  bool logs(const std::string& text) { return daemon->process().await_output(text); }

  static bool echoes(Lane& lane, std::string_view text = "hello") {
    lane.send(std::as_bytes(std::span(text)));
    std::string reply(lane.next_size(), '\0');
    lane.receive(std::as_writable_bytes(std::span(reply)));
    return reply == text;
  }

  static bool is_cut(Lane& lane) {
    return lane.readable(kPatience) && fails([&] { lane.next_size(); }, ErrorKind::disconnected, "");
  }

  TempDir dir;
  std::string dscudad = dir / "dscudad";
  ScopedVariable config_home{"XDG_CONFIG_HOME", dir / "config"};
  ScopedVariable no_credentials{"DSCUDA_CREDENTIALS", std::nullopt};
  ScopedVariable no_server_file{"DSCUDA_SERVER_CONF", std::nullopt};
  // The copies above have left their run paths behind, and in a bundle they need its libraries.
  const std::string libraries = lib_path("dscuda");
  ScopedVariable library_path{"LD_LIBRARY_PATH", libraries};
  std::unique_ptr<TestDaemon> daemon;
};

}  // namespace dscuda::test
