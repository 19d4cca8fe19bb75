// What a confined server can reach, of files, processes and sockets that the test makes for it.
#include <sys/un.h>

#include "daemon/options.h"
#include "server/confinement/landlock.h"
#include "tests/daemon/fixture.h"

namespace dscuda::test {
namespace {

namespace fs = std::filesystem;
using server::landlock_version;

class Confined : public DaemonFixture {
 protected:
  void SetUp() override {
    fs::copy_file(data_path("probe_server"), dir / "dscudasvr", fs::copy_options::overwrite_existing);
    write_file(secret, "the donor's");
  }

  void start_job(const std::vector<std::string>& flags = {}, const Environment& environment = {}) {
    start(flags, environment);
    lane = open_job();
  }

  std::string tries(const std::string& action, const std::string& target = "") {
    const std::string frame = action + " " + target;
    lane->send(std::as_bytes(std::span(frame)));
    std::string reply(lane->next_size(), '\0');
    lane->receive(std::as_writable_bytes(std::span(reply)));
    return reply;
  }

  UniqueFd listen_on_unix_socket() const {
    sockaddr_un address{.sun_family = AF_UNIX};
    socket_path.copy(address.sun_path, sizeof address.sun_path - 1);
    UniqueFd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    EXPECT_EQ(::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    EXPECT_EQ(::listen(socket.get(), 1), 0);
    return socket;
  }

  const std::string secret = dir / "secret";
  const std::string socket_path = dir / "socket";
  Subprocess donor{{"/bin/sleep", "600"}};
  const std::string donor_pid = std::to_string(donor.pid());
  std::optional<Lane> lane;
};

class ConfinedFiles : public Confined {
 protected:
  void SetUp() override {
    if (landlock_version() == 0) GTEST_SKIP() << "this kernel has no Landlock";
    Confined::SetUp();
  }
};

TEST(ConfinementSetting, IsFullByDefault) {
  using enum sharing::Confinement;
  const auto level = [](std::vector<const char*> words) {
    words.insert(words.begin(), "dscudad");
    return daemon::parse_options(words.size(), words.data()).value().confinement;
  };
  EXPECT_EQ(level({"--emulate=1"}), available);
  EXPECT_EQ(level({}), available);
  EXPECT_EQ(level({"--confinement=processes"}), processes);
  EXPECT_EQ(level({"--confinement=Auto"}), available);
  EXPECT_EQ(level({"--confinement=on"}), required);
  EXPECT_EQ(level({"--confinement=off", "--emulate=1"}), off);
  EXPECT_TRUE(fails([&] { level({"--confinement=yes"}); }, ErrorKind::failed, "off, processes, auto or on"));
}

// So the refusals in the other tests are the confinement's.
TEST_F(Confined, NotAtAllWhenItIsOff) {
  const UniqueFd listener = listen_on_unix_socket();
  start_job({"--confinement", "off"});
  EXPECT_TRUE(logs("servers are not confined"));
  for (const char* action : {"read", "write", "chmod", "truncate", "remove"})
    EXPECT_EQ(tries(action, secret), "ok") << action;
  EXPECT_EQ(tries("read", "/proc/" + donor_pid + "/environ"), "ok");
  EXPECT_EQ(tries("signal", donor_pid), "ok");
  EXPECT_EQ(tries("unix", socket_path), "ok");
  EXPECT_EQ(tries("fork"), "ok");
}

TEST_F(Confined, FromProcessesAndLocalSocketsEvenWithoutLandlock) {
  const UniqueFd listener = listen_on_unix_socket();
  start_job({"--confinement", "auto"}, {{"PROBE_WITHOUT_LANDLOCK", "1"}});
  EXPECT_TRUE(logs("NOT FULLY CONFINED: this kernel has no Landlock"));
  EXPECT_EQ(tries("signal", donor_pid), "EPERM");
  EXPECT_NE(tries("trace", donor_pid), "ok");
  EXPECT_EQ(tries("unix", socket_path), "ENOSYS");
  EXPECT_EQ(tries("fork"), "ENOSYS");
  EXPECT_EQ(tries("run", "/bin/true"), "ENOSYS");
  EXPECT_EQ(tries("tcp", std::to_string(daemon->port())), "ok");
}

TEST_F(Confined, OnRefusesAKernelWithoutLandlock) {
  const ScopedVariable without("PROBE_WITHOUT_LANDLOCK", "1");
  const Outcome outcome = run_daemon({"--emulate", "1", "--confinement", "on"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(contains(outcome.err, "has no Landlock"));
  EXPECT_TRUE(contains(outcome.err, "--confinement auto"));
}

TEST_F(Confined, FromProcessesAloneLeavesADriverItsFilesAndSockets) {
  const UniqueFd listener = listen_on_unix_socket();
  start_job({"--confinement", "processes"});
  EXPECT_TRUE(logs("but not from files"));
  EXPECT_EQ(tries("signal", donor_pid), "EPERM");
  EXPECT_EQ(tries("trace", donor_pid), "EPERM");
  EXPECT_EQ(tries("write", secret), "ok");
  EXPECT_EQ(tries("unix", socket_path), "ok");
  EXPECT_EQ(tries("thread"), "ok");
  EXPECT_EQ(tries("fork"), "ok");
  if (landlock_version() < server::kLandlockWithScopes) return;
  EXPECT_EQ(tries("read", "/proc/" + donor_pid + "/mem"), "EACCES");
}

TEST_F(ConfinedFiles, OfTheDonorAreOutOfReach) {
  start_job();
  EXPECT_TRUE(logs("servers are confined by seccomp and Landlock"));
  for (const char* action : {"read", "write", "remove"}) EXPECT_EQ(tries(action, secret), "EACCES") << action;
  for (const char* action : {"chmod", "truncate"}) EXPECT_EQ(tries(action, secret), "ENOSYS") << action;
  EXPECT_EQ(tries("read", dir.path()), "EACCES");
  EXPECT_EQ(tries("write", dir / "new"), "EACCES");
  EXPECT_EQ(tries("read", "/proc/self/root" + secret), "EACCES");
  for (const char* file : {"/cmdline", "/environ", "/mem"})
    EXPECT_EQ(tries("read", "/proc/" + donor_pid + file), "EACCES") << file;
  EXPECT_EQ(tries("read", daemon->state_dir()), "EACCES");
  EXPECT_EQ(read_file(secret), "the donor's");
}

TEST_F(ConfinedFiles, IncludeWhatADriverNeeds) {
  start_job();
  EXPECT_EQ(tries("thread"), "ok");
  for (const char* path :
       {"/proc/self/maps", "/proc/cpuinfo", "/sys/devices/system/cpu/online", "/dev/urandom"})
    EXPECT_EQ(tries("read", path), "ok") << path;
  EXPECT_EQ(tries("load", "libresolv.so.2"), "ok");
  EXPECT_EQ(tries("compile", "index"), "ok");
  EXPECT_TRUE(fs::exists(daemon->state_dir() / "driver-cache/index"));
}

TEST_F(ConfinedFiles, OnTheLibraryPathAreOnlyTheLibraries) {
  fs::create_directory(dir / "elsewhere");
  for (const char* name : {"libplain.so.13", "elsewhere/liblinked.so.9.1", "elsewhere/libsibling.so"})
    fs::copy_file(data_path("libfake_nvml.so"), dir / name);
  fs::create_symlink("elsewhere/liblinked.so.9.1", dir / "liblinked.so.9");
  fs::create_directory_symlink(".", dir / "folder.so");
  start_job({}, {{"LD_LIBRARY_PATH", libraries + ":" + dir.path().string()}});
  EXPECT_EQ(tries("load", "libplain.so.13"), "ok");
  EXPECT_EQ(tries("load", "liblinked.so.9"), "ok");
  EXPECT_EQ(tries("load", dir / "elsewhere/libsibling.so"), "ok");
  EXPECT_EQ(tries("write", dir / "libplain.so.13"), "EACCES");
  EXPECT_EQ(tries("read", secret), "EACCES");
}

TEST_F(ConfinedFiles, IncludeOnlyTheUsersOwnModuleCache) {
  start_job();
  const fs::path caches = daemon->state_dir() / "modules";
  fs::create_directory(caches / "another");
  write_file(caches / "another/module", "");
  EXPECT_EQ(tries("write", caches / "local/module"), "ok");
  EXPECT_EQ(tries("remove", caches / "local/module"), "ok");
  if (landlock_version() < server::kLandlockForAllThreads)
    GTEST_SKIP() << "this kernel's Landlock cannot add rules to a thread that is running";
  EXPECT_EQ(tries("read", caches / "another/module"), "EACCES");
}

}  // namespace
}  // namespace dscuda::test
