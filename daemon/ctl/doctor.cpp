// `doctor`: meets each daemon as a program would, with the key that a program would use.
#include <fmt/core.h>

#include <algorithm>

#include "common/servers/text_file.h"
#include "daemon/ctl/command.h"
#include "daemon/ctl/survey.h"

namespace dscuda::ctl {
namespace {

void say(bool good, std::string_view text) { fmt::print("{:6}{}\n", good ? "ok" : "FAIL", text); }

// A program's message sends the user here, so here it needs another next step.
std::string diagnosis(const NodeReport& report) {
  constexpr std::string_view kReferral = "Try: dscudactl doctor";
  std::string text = report.failure->what();
  if (!text.ends_with(kReferral)) return text;
  text.resize(text.size() - kReferral.size());
  if (report.failure->kind() != ErrorKind::disconnected) return text + "Ask that node's admin";
  return text +
         fmt::format("From another machine, it needs --credentials, and TCP port {} open", report.node.port);
}

bool check_gpus(const NodeReport& report) {
  const std::vector<GpuDescription>& gpus = report.status.gpus;
  bool good = true;
  std::vector<unsigned> indices = report.named_gpus;
  for (unsigned i = 0; report.named_gpus.empty() && i < gpus.size(); ++i) indices.push_back(i);
  for (const unsigned index : indices) {
    if (index < gpus.size()) {
      say(true, fmt::format("{}: {}{}", report.server(index), printable(gpus[index].name),
                            gpus[index].emulated ? ", emulated on the CPU" : ""));
    } else {
      say(false, fmt::format("{}: that node has no GPU {}; it has {}, numbered from 0. Try: dscudactl nodes",
                             report.server(index), index, gpus.size()));
      good = false;
    }
  }
  return good;
}

}  // namespace

int doctor(const Invocation&) {
  const std::optional<Credentials> credentials = find_client_credentials(Role::user);
  say(true, credentials
                ? fmt::format("credentials of {} in {}", credentials->name, printable(credentials->path))
                : "no credentials: only your own daemons on this machine will serve you");
  const std::vector<NodeReport> reports = survey({credentials});
  if (listed_servers().empty()) {
    const auto found = std::count_if(reports.begin(), reports.end(), [](const NodeReport& report) {
      return report.named_gpus.empty() && report.node.host != "localhost";
    });
    fmt::print("{:6}DSCUDA_SERVER is not set, and discovery found {} daemon{}{}\n", "note", found,
               found == 1 ? "" : "s",
               found > 0 ? "" : ". Check DSCUDA_DISCOVERY, and that UDP port 65431 is open on the nodes");
  }
  bool gpus_exist = true;
  for (const NodeReport& report : reports) {
    if (report.failure) {
      say(false, diagnosis(report));
      continue;
    }
    const char* security = !report.daemon->authenticated() ? "no key needed"
                           : report.status.encrypts_lanes  ? "key accepted, traffic encrypted"
                                                           : "key accepted, jobs' data NOT encrypted";
    say(true, fmt::format("{}: reachable, release {}, {}, {} of {} jobs", report.name(),
                          report.status.release, security, report.status.job_count, report.status.max_jobs));
    gpus_exist &= check_gpus(report);
  }
  return gpus_exist ? exit_code_of(reports) : kFailure;
}

}  // namespace dscuda::ctl
