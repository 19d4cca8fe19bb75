#include "tests/network/pool.h"

#include <csignal>

namespace dscuda::test {

void Node::kill() {
  daemon->process().signal(SIGSTOP);  // It must not tell anyone of its servers' end.
  for (const pid_t pid : daemon->server_pids()) ::kill(pid, SIGKILL);
  daemon->process().signal(SIGKILL);
}

void Pool::SetUp() {
  if (const std::string obstacle = leave_real_network(); !obstacle.empty()) {
    GTEST_SKIP() << "needs network namespaces and iproute2: " << obstacle;
  }
  discovery_.emplace("DSCUDA_DISCOVERY", std::nullopt);
  desk_cable = &subnet.emplace().plug(desk.emplace(), "10.1.0.100");
  const Outcome keygen = start_ctl({"keygen"})->wait();
  ASSERT_EQ(keygen.status, 0) << keygen.err;
}

void Pool::TearDown() {
  for (Node& node : nodes_) {
    if (!node.daemon) continue;
    if (HasFailure()) std::printf("The log of %s:\n%s", node.server.c_str(), node.daemon->log().c_str());
    if (node.daemon->process().running()) node.kill();
  }
}

Node& Pool::add_node(const std::string& address, const std::vector<std::string>& flags) {
  Node& node = nodes_.emplace_back();
  node.cable = &subnet->plug(node.machine, address);
  node.daemon = start_daemon(node.machine, flags);
  node.server = address + ":0";
  return node;
}

std::unique_ptr<TestDaemon> Pool::start_daemon(const Machine& machine,
                                               const std::vector<std::string>& flags) {
  std::vector<std::string> all{"--emulate",        "1",     "--listen",      "0.0.0.0", "--port", "65432",
                               "--discovery-port", "65431", "--credentials", keys};
  all.insert(all.end(), flags.begin(), flags.end());
  const Machine::Visit visit(machine);
  return std::make_unique<TestDaemon>(all);
}

std::unique_ptr<Subprocess> Pool::start_ctl(std::vector<std::string> words, const Environment& environment) {
  words.insert(words.begin(), bin_path("dscudactl"));
  const Machine::Visit visit(*desk);
  return std::make_unique<Subprocess>(words, environment);
}

}  // namespace dscuda::test
