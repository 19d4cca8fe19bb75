#include "tests/programs/site.h"

#include <fmt/core.h>

#include <cstdlib>

namespace dscuda::test {

Backend backend() {
  const char* variable = std::getenv("DSCUDA_TEST_BACKEND");
  const std::string name = variable ? variable : "";
  if (name.empty() || name == "emulated") return Backend::emulated;
  if (name == "cuda") return Backend::cuda;
  if (name == "local") return Backend::local;
  throw std::runtime_error(
      fmt::format("DSCUDA_TEST_BACKEND must be emulated, cuda or local, not '{}'", name));
}

const Mode& plain_mode() {
  static const Mode mode{.name = "Plain", .servers = "A B"};
  return mode;
}

Program test_program(const std::string& name) {
  return {data_path("programs/" + name), name.ends_with("_dscudacpp")};
}

Site::Site(const Mode& mode) {
  if (backend() == Backend::local) return;
  std::vector<std::string> flags = mode.daemon_flags;
  if (backend() == Backend::emulated) flags.insert(flags.end(), {"--emulate", "2"});
  daemon_.emplace(flags);
  if (mode.has_spare) spare_daemon_.emplace(flags);
  if (!mode.faults.empty()) {
    flags.insert(flags.end(), {"--inject-faults", mode.faults});
    faulty_daemon_.emplace(flags);
  }

  environment_ = mode.client_environment;
  environment_.emplace("DSCUDA_SERVER_SPARE",
                       spare_daemon_ ? std::optional(spare_daemon_->server()) : std::nullopt);
  environment_.insert({{"DSCUDA_SERVER", expand(mode.servers)},
                       {"CUDA_VISIBLE_DEVICES", ""},
                       {"DSCUDA_SERVER_CONF", std::nullopt},
                       {"DSCUDA_CREDENTIALS", std::nullopt},
                       {"XDG_CONFIG_HOME", daemon_->state_dir() / "no-configuration"}});
}

std::string Site::expand(const std::string& servers) const {
  // A machine may have only one real GPU, so that one is named twice.
  const unsigned second = backend() == Backend::emulated ? 1 : 0;
  std::string names;
  for (const char c : servers) {
    if (c == 'A' || c == 'B') {
      names += daemon_.value().server(c == 'B' ? second : 0);
    } else if (c == 'X' || c == 'Y') {
      names += faulty_daemon_.value().server(c == 'Y' ? second : 0);
    } else {
      names += c;
    }
  }
  return names;
}

Subprocess Site::start(const Program& program, const std::vector<std::string>& arguments,
                       Environment environment) const {
  std::vector<std::string> command;
  if (daemon_ && !program.linked_to_client) command = {bin_path("dscudactl"), "run", "--"};
  command.push_back(program.path);
  command.insert(command.end(), arguments.begin(), arguments.end());
  environment.insert(environment_.begin(), environment_.end());
  return Subprocess(command, environment);
}

std::string describe(const Outcome& outcome) {
  const auto tail = [](const std::string& text) {
    constexpr std::size_t kShown = 1500;
    return text.size() > kShown ? "..." + text.substr(text.size() - kShown) : text;
  };
  return fmt::format("{}\nstdout: {}\nstderr: {}",
                     outcome.timed_out ? "timed out" : fmt::format("exit status {}", outcome.status),
                     tail(outcome.out), tail(outcome.err));
}

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace dscuda::test
