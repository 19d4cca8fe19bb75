#include "tests/support/test_daemon.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>

namespace dscuda::test {
namespace {

bool dedicates_real_gpu() {
  const char* value = std::getenv("DSCUDA_TEST_DEDICATED");
  return uses_real_gpu() && value && std::string_view(value) == "1";
}

std::vector<std::string> command_line(const std::string& executable, const std::string& state_dir,
                                      const std::vector<std::string>& flags) {
  // Of two flags with one name, the later counts.
  std::vector<std::string> words{executable, "--port",           "0", "--listen", "127.0.0.1", "--state-dir",
                                 state_dir,  "--discovery-port", "0"};
  if (!uses_real_gpu()) words.insert(words.end(), {"--emulate", "1"});
  if (dedicates_real_gpu() && std::find(flags.begin(), flags.end(), "--emulate") == flags.end())
    words.emplace_back("--dedicated");
#ifdef __SANITIZE_THREAD__  // A server must be able to write its report.
  words.insert(words.end(), {"--confinement", "processes"});
#endif
  words.insert(words.end(), flags.begin(), flags.end());
  return words;
}

}  // namespace

bool uses_real_gpu() {
  const char* backend = std::getenv("DSCUDA_TEST_BACKEND");
  return backend && std::string_view(backend) == "cuda";
}

TestDaemon::TestDaemon(const std::vector<std::string>& flags, const Environment& environment,
                       const std::string& executable)
    : process_(command_line(executable, state_.path(), flags), environment) {
  if (!process_.await_output("ready on ")) throw std::runtime_error("dscudad did not start:\n" + log());
  const std::string text = log();
  port_ = std::stoi(text.substr(text.find('@', text.find("ready on ")) + 1));
}

TestDaemon::~TestDaemon() {
  process_.signal(SIGINT);
  process_.signal(SIGCONT);
  process_.wait(std::chrono::seconds(10));
}

std::string TestDaemon::server(unsigned gpu) const {
  return "127.0.0.1@" + std::to_string(port_) + ":" + std::to_string(gpu);
}

std::vector<pid_t> TestDaemon::job_server_pids() const {
  const std::string text = log();
  const auto start_of = [&](pid_t pid) { return text.find("(server " + std::to_string(pid) + ") starts"); };
  std::vector<pid_t> pids = server_pids();
  std::erase_if(pids, [&](pid_t pid) { return start_of(pid) == std::string::npos; });
  std::sort(pids.begin(), pids.end(), [&](pid_t a, pid_t b) { return start_of(a) < start_of(b); });
  return pids;
}

}  // namespace dscuda::test
