#include "daemon/ctl/survey.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "daemon/ctl/command.h"

namespace dscuda::ctl {
namespace {

constexpr std::size_t kMaxParallelQuestions = 32;

void add_server(std::vector<NodeReport>& reports, const ServerName& server) {
  auto report = std::find_if(reports.begin(), reports.end(), [&](const NodeReport& other) {
    return other.node.host == server.host && other.node.port == server.port;
  });
  if (report == reports.end()) report = reports.insert(report, {server});
  report->named_gpus.push_back(server.gpu);
}

void ask(NodeReport& report, Question question, const std::optional<Credentials>& credentials) {
  try {
    const DaemonClient daemon(report.node, credentials);
    report.release = daemon.release();
    report.authenticated = daemon.authenticated();
    if (question == Question::status) report.status = daemon.describe();
    if (question == Question::jobs) report.jobs = daemon.jobs();
  } catch (const Error& error) {
    report.failure = error;
  }
}

}  // namespace

std::string NodeReport::name() const {
  const std::string text = node.text();
  return text.substr(0, text.rfind(':'));
}

std::string NodeReport::server(unsigned gpu) const { return ServerName{node.host, node.port, gpu}.text(); }

std::vector<NodeReport> survey(Question question, const std::optional<Credentials>& credentials) {
  std::vector<NodeReport> reports;
  for (const VirtualGpuSpec& gpu : configured_servers()) {
    for (const auto& replica : gpu.replicas) {
      for (const ServerName& server : replica) add_server(reports, server);
    }
  }
  if (reports.empty()) add_server(reports, {"localhost"});

  std::atomic<std::size_t> next = 0;
  std::vector<std::thread> threads(std::min(reports.size(), kMaxParallelQuestions));
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (std::size_t i = next++; i < reports.size(); i = next++) ask(reports[i], question, credentials);
    });
  }
  for (std::thread& thread : threads) thread.join();
  return reports;
}

int exit_code_of(const std::vector<NodeReport>& reports) {
  int code = kSuccess;
  for (const NodeReport& report : reports) {
    if (!report.failure) continue;
    if (report.failure->kind() != ErrorKind::disconnected) return kFailure;
    code = kUnreachable;
  }
  return code;
}

}  // namespace dscuda::ctl
