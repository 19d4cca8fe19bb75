#include "tests/network/network.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cstring>
#include <iterator>
#include <sstream>

#include "tests/support/paths.h"

namespace dscuda::test {
namespace {

void check(bool succeeded, const char* action) {
  if (!succeeded) throw std::runtime_error(fmt::format("cannot {} ({})", action, std::strerror(errno)));
}

UniqueFd current_namespace() {
  UniqueFd fd(::open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
  check(static_cast<bool>(fd), "open this network namespace");
  return fd;
}

void enter(const UniqueFd& space) {
  check(setns(space.get(), CLONE_NEWNET) == 0, "enter a network namespace");
}

// The user is not root there, because root's daemons need a second account for their servers. ip and tc
// inherit the one right that they need.
void become_network_admin(uid_t user, gid_t group) {
  write_file("/proc/self/setgroups", "deny");
  write_file("/proc/self/uid_map", fmt::format("1000 {} 1", user));
  write_file("/proc/self/gid_map", fmt::format("1000 {} 1", group));
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct rights[_LINUX_CAPABILITY_U32S_3]{};
  check(syscall(SYS_capget, &header, rights) == 0, "read capabilities");
  rights[0].inheritable = CAP_TO_MASK(CAP_NET_ADMIN);
  check(syscall(SYS_capset, &header, rights) == 0 &&
            prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_NET_ADMIN, 0, 0) == 0,
        "pass on CAP_NET_ADMIN");
}

template <class Action>
std::string failure_of(Action action) {
  try {
    action();
    return "";
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

std::string leave_real_network() {
  static const std::string obstacle = failure_of([] {
    const uid_t user = geteuid();
    const gid_t group = getegid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0) {
      become_network_admin(user, group);
    } else {
      check(unshare(CLONE_NEWNET) == 0, "make a network namespace");
    }
    const char* path = std::getenv("PATH");
    setenv("PATH", fmt::format("{}:/usr/sbin:/sbin", path ? path : "/usr/bin").c_str(), 1);
    Switch().plug(Machine(), "10.0.0.1");
  });
  return obstacle;
}

bool can_slow_links() {
  static const bool can = failure_of([] { Switch().plug(Machine(), "10.0.0.1").slow_down("1mbit"); }).empty();
  return can;
}

Machine::Machine() {
  const UniqueFd before = current_namespace();
  check(unshare(CLONE_NEWNET) == 0, "make a network namespace");
  namespace_ = current_namespace();
  enter(before);
  configure("ip link set dev lo up");
}

Machine::Visit::Visit(const Machine& machine) : before_(current_namespace()) { enter(machine.namespace_); }
Machine::Visit::~Visit() { setns(before_.get(), CLONE_NEWNET); }

void Machine::configure(const std::string& command) const {
  const Visit visit(*this);
  std::istringstream words(command);
  const Outcome outcome = run({std::istream_iterator<std::string>(words), {}});
  if (outcome.status != 0) throw std::runtime_error(fmt::format("'{}' failed: {}", command, outcome.err));
}

void Machine::forward_packets() const {
  const Visit visit(*this);
  write_file("/proc/sys/net/ipv4/ip_forward", "1");
}

UniqueFd Machine::inheritable() const { return UniqueFd(dup(namespace_.get())); }

void Cable::cut() const { hub_.configure(fmt::format("ip link set dev {} nomaster", port_)); }
void Cable::heal() const { hub_.configure(fmt::format("ip link set dev {} master hub", port_)); }

void Cable::isolate(bool on) const {
  hub_.configure(fmt::format("ip link set dev {} type bridge_slave isolated {}", port_, on ? "on" : "off"));
}

void Cable::slow_down(const std::string& rate) const {
  hub_.configure(fmt::format("tc qdisc add dev {} root tbf rate {} burst 16k latency 100ms", port_, rate));
}

void Cable::speed_up() const { hub_.configure(fmt::format("tc qdisc del dev {} root", port_)); }

std::uint64_t Cable::bytes_delivered() const {
  constexpr int kSentBytesColumn = 9;
  const Machine::Visit visit(hub_);
  const std::string table = read_file("/proc/thread-self/net/dev");
  std::istringstream columns(table.substr(table.find(port_ + ":") + port_.size() + 1));
  std::uint64_t value = 0;
  for (int i = 0; i < kSentBytesColumn; ++i) columns >> value;
  return value;
}

Switch::Switch() { hub_.configure("ip link add name hub up type bridge"); }

Cable& Switch::plug(const Machine& machine, const std::string& address) {
  static unsigned count = 0;
  const unsigned id = ++count;
  hub_.configure(
      fmt::format("ip link add name port{0} up master hub type veth peer name eth{0} "
                  "netns /proc/self/fd/{1}",
                  id, machine.inheritable().get()));
  machine.configure(fmt::format("ip address add {}/24 dev eth{}", address, id));
  machine.configure(fmt::format("ip link set dev eth{} up", id));

  // The kernel may take a second to notice a new link, and until then drops what is sent on it.
  const auto is_up = [](const Machine& end, const std::string& device) {
    const Machine::Visit visit(end);
    return run({"ip", "link", "show", "dev", device}).out.find("state UP") != std::string::npos;
  };
  const std::string port = fmt::format("port{}", id);
  if (!eventually([&] { return is_up(hub_, port) && is_up(machine, fmt::format("eth{}", id)); })) {
    throw std::runtime_error("a veth link does not come up");
  }
  return cables_.emplace_back(hub_, port);
}

}  // namespace dscuda::test
