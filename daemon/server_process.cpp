#include "daemon/server_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <thread>

#include "daemon/log.h"
#include "daemon/server_environment.h"
#include "daemon/system_error.h"

namespace dscuda::daemon {
namespace {

constexpr int kCannotExecute = 127;

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (std::size_t i = 0; i < strings.size(); ++i) pointers[i] = const_cast<char*>(strings[i].c_str());
  return pointers;
}

// With no limit, Linux puts a process's mappings too low for a server to get clear of its client's.
void limit_stack() {
  if (rlimit stack{}; getrlimit(RLIMIT_STACK, &stack) == 0 && stack.rlim_cur == RLIM_INFINITY) {
    stack.rlim_cur = 8 * kMiB;
    setrlimit(RLIMIT_STACK, &stack);
  }
}

std::vector<std::string> sharing_flags(const Options& options, int board_file) {
  const sharing::Settings& settings = options.sharing;
  std::vector<std::string> words;
  const auto add = [&](const char* flag, auto value) {
    words.insert(words.end(), {flag, fmt::format("{}", value)});
  };
  if (board_file >= 0) add("--board-fd", board_file);
  add("--paced", static_cast<int>(settings.paced));
  add("--policy", static_cast<int>(settings.policy));
  add("--pacing", static_cast<int>(settings.pacing));
  add("--fps", settings.fps);
  add("--min-fps", settings.min_fps);
  if (settings.max_slice_blocks) add("--max-slice-blocks", *settings.max_slice_blocks);
  if (settings.guest_memory) add("--guest-memory", *settings.guest_memory);
  if (options.guest_memory_per_user) add("--guest-memory-per-user", *options.guest_memory_per_user);
  add("--confinement", static_cast<int>(options.confinement));
  if (settings.emulated_donor) {
    add("--donor-fps", settings.emulated_donor->fps);
    add("--donor-frame-ms", settings.emulated_donor->frame_ms);
  }
  return words;
}

}  // namespace

ServerProcess::ServerProcess(ServerProcess&& other) noexcept
    : pid_(other.pid_),
      link_(std::move(other.link_)),
      status_(std::exchange(other.status_, 0)),
      kill_deadline_(other.kill_deadline_) {}

ServerProcess::~ServerProcess() {
  if (status_) return;
  kill();
  while (!reap() && !outlives_kill()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  if (!status_) log_error(fmt::format("server {} was killed, but has not exited", pid_));
}

void ServerProcess::kill() {
  kill_leaving_reports();
  close_link();
}

void ServerProcess::kill_leaving_reports() {
  if (!status_) ::kill(pid_, SIGKILL);
  kill_deadline_ = std::min(kill_deadline_, Time::clock::now() + kKillGrace);
  ::shutdown(link(), SHUT_RDWR);
}

bool ServerProcess::reap() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_) status_ = status;
  return status_.has_value();
}

std::string ServerProcess::how_it_ended() const {
  const int status = status_.value();
  if (WIFSIGNALED(status))
    return fmt::format("died of signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  if (WEXITSTATUS(status) == kCannotExecute) return "could not be executed";
  return fmt::format("exited with status {}", WEXITSTATUS(status));
}

ServerLauncher::ServerLauncher(const Options& options, const StateDir& state, int board_file, int output)
    : state_(state),
      path_(std::filesystem::read_symlink("/proc/self/exe").replace_filename("dscudasvr")),
      environment_(server_environment(environ)),
      emulate_(options.emulate),
      board_file_(board_file),
      output_(output),
      confinement_(options.confinement),
      sharing_flags_(sharing_flags(options, board_file)),
      faults_(options.faults) {
  if (access(path_.c_str(), X_OK) != 0)
    throw_system_error("run " + path_, "It must be installed beside dscudad");
  if (geteuid() == 0 && !options.credentials.empty()) use_account(options.server_user);
}

void ServerLauncher::use_account(const std::string& name) {
  const passwd* entry = getpwnam(name.c_str());
  if (!entry || entry->pw_uid == 0) {
    throw Error(
        ErrorKind::failed,
        fmt::format("servers cannot run as '{}' ({}). Name an unprivileged account with --server-user", name,
                    entry ? "it is the superuser" : "there is no such account"));
  }
  account_ = {entry->pw_uid, entry->pw_gid};
  std::erase_if(environment_, [](const std::string& variable) { return variable.starts_with("HOME="); });
  environment_.push_back(std::string("HOME=") + entry->pw_dir);

  // A group often grants access to the GPU.
  int count = 16;
  do {
    account_->groups.resize(count);
  } while (getgrouplist(name.c_str(), account_->group, account_->groups.data(), &count) < 0);
  account_->groups.resize(count);
}

ServerProcess ServerLauncher::launch(unsigned gpu) const {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) throw_system_error("start a server");
  UniqueFd ours(ends[0]);
  const UniqueFd theirs(ends[1]);

  std::vector<std::string> words{path_, "--link-fd", std::to_string(theirs.get()), "--gpu",
                                 std::to_string(gpu)};
  if (emulate_ > 0) words.insert(words.end(), {"--emulate", std::to_string(emulate_)});
  words.insert(words.end(), sharing_flags_.begin(), sharing_flags_.end());
  if (faults_ && faults_->gpu.value_or(gpu) == gpu)
    words.insert(words.end(), {"--inject-faults", faults_->text()});
  UniqueFd module_caches;
  UniqueFd driver_cache;
  if (guards_files(confinement_)) {
    module_caches = state_.open_module_caches();
    driver_cache = state_.open_driver_cache(server_user());
    words.insert(words.end(), {"--module-caches-fd", std::to_string(module_caches.get()), "--driver-cache-fd",
                               std::to_string(driver_cache.get())});
  }
  const std::vector<char*> arguments = pointers_to(words);
  const std::vector<char*> environment = pointers_to(environment_);

  const pid_t daemon = getpid();
  const pid_t pid = fork();
  if (pid < 0) throw_system_error("start a server");
  if (pid == 0) {
    become_server(daemon, {theirs.get(), board_file_, module_caches.get(), driver_cache.get()},
                  arguments.data(), environment.data());
  }
  return {pid, std::move(ours)};
}

// Runs between fork and exec in a process that had threads: system calls only.
void ServerLauncher::become_server(pid_t daemon, std::initializer_list<int> inherited, char* const* arguments,
                                   char* const* environment) const {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  setsid();
  limit_stack();
  if (output_ >= 0) {
    dup2(output_, STDOUT_FILENO);
    dup2(output_, STDERR_FILENO);
  }
  close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
  const int executable = ::open(path_.c_str(), O_PATH | O_CLOEXEC);

  const bool dropped =
      !account_ || (setgroups(account_->groups.size(), account_->groups.data()) == 0 &&
                    setgid(account_->group) == 0 && setuid(account_->user) == 0 && chdir("/") == 0);
  const auto pass_on = [](int file) { return file < 0 || fcntl(file, F_SETFD, 0) == 0; };
  // A change of user clears the death signal, so it comes after.
  if (dropped && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
      getppid() == daemon && std::all_of(inherited.begin(), inherited.end(), pass_on)) {
    execve(path_.c_str(), arguments, environment);
    fexecve(executable, arguments, environment);  // The account may be unable to reach the directory.
  }
  _exit(kCannotExecute);
}

}  // namespace dscuda::daemon
