// Stands in for dscudasvr: it confines itself in the same steps, and then tries what each frame on lane 0
// says, as "ACTION TARGET". The answer is "ok" or errno's name. The thread that tries starts when a driver's
// would.
//
// With PROBE_WITHOUT_LANDLOCK the kernel seems to have none.
#include <dlfcn.h>
#include <fcntl.h>
#include <seccomp.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <csignal>
#include <cstring>
#include <future>
#include <map>
#include <thread>

#include "common/control/daemon_link.h"
#include "common/transport/connection.h"
#include "server/confinement/confinement.h"

namespace dscuda::test {
namespace {

bool opens(const std::string& path, int flags) { return bool(UniqueFd(::open(path.c_str(), flags, 0600))); }

// As NVIDIA's driver does it.
bool names_a_new_thread() {
  const auto name = [] {
    return opens("/proc/self/task/" + std::to_string(gettid()) + "/comm", O_WRONLY | O_TRUNC);
  };
  return std::async(std::launch::async, name).get();
}

bool connects(int family, const sockaddr* address, socklen_t size) {
  const UniqueFd socket(::socket(family, SOCK_STREAM, 0));
  return socket && ::connect(socket.get(), address, size) == 0;
}

bool attempt(const std::string& action, const std::string& target) {
  if (action == "read") return opens(target, O_RDONLY);
  if (action == "write") return opens(target, O_WRONLY | O_CREAT);
  if (action == "remove") return unlink(target.c_str()) == 0;
  if (action == "truncate") return truncate(target.c_str(), 0) == 0;
  if (action == "chmod") return chmod(target.c_str(), 0644) == 0;
  if (action == "load") return dlopen(target.c_str(), RTLD_NOW) != nullptr;
  if (action == "compile")
    return opens(std::string(std::getenv("CUDA_CACHE_PATH")) + "/" + target, O_WRONLY | O_CREAT);
  if (action == "thread") return names_a_new_thread();
  if (action == "signal") return kill(std::stoi(target), SIGCONT) == 0;
  if (action == "trace") return ptrace(PTRACE_SEIZE, std::stoi(target), 0, 0) == 0;
  if (action == "run") return execl(target.c_str(), target.c_str(), nullptr) == 0;
  if (action == "fork") {
    const pid_t child = fork();
    if (child == 0) _exit(0);
    return child > 0;
  }
  if (action == "unix") {
    sockaddr_un address{.sun_family = AF_UNIX};
    target.copy(address.sun_path, sizeof address.sun_path - 1);
    return connects(AF_UNIX, reinterpret_cast<sockaddr*>(&address), sizeof address);
  }
  if (action == "tcp") {
    const Address address = Address::resolve("127.0.0.1", std::stoi(target), std::chrono::seconds(1)).at(0);
    return connects(AF_INET, address.get(), address.size());
  }
  throw std::logic_error("no such action");
}

void serve(std::future<Lane> opened) try {
  for (Lane lane = opened.get();;) {
    std::string frame(lane.next_size(), '\0');
    lane.receive(std::as_writable_bytes(std::span(frame)));
    const std::size_t space = frame.find(' ');
    const char* answer =
        attempt(frame.substr(0, space), frame.substr(space + 1)) ? "ok" : strerrorname_np(errno);
    lane.send(std::as_bytes(std::span(answer, std::strlen(answer))));
  }
} catch (const Error&) {
  _exit(EXIT_SUCCESS);
}

void hide_landlock() {
  void* filter = seccomp_init(SCMP_ACT_ALLOW);
  seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(landlock_create_ruleset), 0);
  seccomp_load(filter);
  seccomp_release(filter);
}

}  // namespace
}  // namespace dscuda::test

int main(int argc, char** argv) {
  using namespace dscuda;
  std::map<std::string, int> flags{{"--module-caches-fd", -1}, {"--driver-cache-fd", -1}};
  for (int i = 1; i + 1 < argc; i += 2) flags[argv[i]] = std::stoi(argv[i + 1]);
  if (std::getenv("PROBE_WITHOUT_LANDLOCK")) test::hide_landlock();
  DaemonLink link{UniqueFd(flags["--link-fd"])};
  try {
    server::Confinement confinement(static_cast<sharing::Confinement>(flags["--confinement"]),
                                    UniqueFd(flags["--module-caches-fd"]),
                                    UniqueFd(flags["--driver-cache-fd"]));
    std::promise<Lane> lane;
    std::thread(test::serve, lane.get_future()).detach();
    confinement.restrict_calls();
    link.announce_ready({"Probe", {7}, kGiB, 13000, true, {0}}, 1, confinement.summary());
    confinement.keep_only(link.await_job().module_cache_dir);
    lane.set_value(link.take_lane(0));
    for (;;) pause();
  } catch (const Error& error) {
    link.announce_failure(error.what());
    _exit(EXIT_FAILURE);
  }
}
