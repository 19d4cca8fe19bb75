#include "tests/support/subprocess.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <sstream>
#include <thread>

#include "tests/support/paths.h"

namespace dscuda::test {
namespace {

UniqueFd make_capture() {
  UniqueFd file(memfd_create("output", MFD_CLOEXEC));
  if (!file || fcntl(file.get(), F_SETFL, O_APPEND) != 0) throw std::runtime_error("cannot capture output");
  return file;
}

std::string content_of(const UniqueFd& file) {
  std::string text;
  char chunk[16384];
  for (ssize_t count; (count = pread(file.get(), chunk, sizeof chunk, text.size())) > 0;)
    text.append(chunk, count);
  return text;
}

std::vector<std::string> merged_environment(const Environment& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry; ++entry) {
    const std::string text = *entry;
    if (!changes.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : changes) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (std::size_t i = 0; i < strings.size(); ++i) pointers[i] = const_cast<char*>(strings[i].c_str());
  return pointers;
}

std::optional<pid_t> parent_of_living(const std::string& pid) {
  const std::string stat = read_file("/proc/" + pid + "/stat");
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  char state = 'Z';
  pid_t parent = 0;
  fields >> state >> parent;
  return fields && state != 'Z' && state != 'X' ? std::optional(parent) : std::nullopt;
}

}  // namespace

Subprocess::Subprocess(const std::vector<std::string>& command, const Environment& environment)
    : out_(make_capture()), err_(make_capture()) {
  const std::vector<std::string> variables = merged_environment(environment);
  const std::vector<char*> argv = pointers_to(command);
  const std::vector<char*> envp = pointers_to(variables);
  const std::string complaint = "cannot execute " + command.at(0) + "\n";
  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error(complaint);
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(out_.get(), STDOUT_FILENO);
  dup2(err_.get(), STDERR_FILENO);
  execvpe(argv[0], argv.data(), envp.data());
  _exit(::write(STDERR_FILENO, complaint.data(), complaint.size()) < 0 ? 126 : 127);
}

Subprocess::~Subprocess() {
  if (!running()) return;
  signal(SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

bool Subprocess::running() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return !status_;
}

void Subprocess::signal(int number) {
  if (running()) ::kill(pid_, number);
}

std::string Subprocess::out() const { return content_of(out_); }
std::string Subprocess::err() const { return content_of(err_); }

bool Subprocess::await_output(const std::string& text, std::chrono::milliseconds timeout) {
  const auto seen = [&] {
    return out().find(text) != std::string::npos || err().find(text) != std::string::npos;
  };
  eventually([&] { return !running() || seen(); }, timeout);
  return seen();
}

Outcome Subprocess::wait(std::chrono::milliseconds timeout) {
  const auto ended = [&] { return !running(); };
  const bool timed_out = !eventually(ended, timeout);
  signal(SIGKILL);
  eventually(ended);
  return {status_.value_or(-1), timed_out, out(), err()};
}

Outcome run(const std::vector<std::string>& command, const Environment& environment,
            std::chrono::milliseconds timeout) {
  return Subprocess(command, environment).wait(timeout);
}

bool eventually(const std::function<bool()>& condition, std::chrono::milliseconds timeout) {
  using std::chrono::milliseconds;
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (milliseconds pause{1}; !condition(); pause = std::min(2 * pause, milliseconds(20))) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

bool process_exists(pid_t pid) { return parent_of_living(std::to_string(pid)).has_value(); }

std::vector<pid_t> children_of(pid_t parent) {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    if (name[0] >= '1' && name[0] <= '9' && parent_of_living(name) == parent)
      children.push_back(std::stoi(name));
  }
  return children;
}

}  // namespace dscuda::test
