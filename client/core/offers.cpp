#include "client/core/offers.h"

#include <fmt/core.h>

#include <map>

#include "client/remote/remote.h"
#include "common/base/error.h"
#include "common/base/notice.h"
#include "common/control/admission.h"

namespace dscuda::client {
namespace {

class Nodes {
 public:
  const std::vector<GpuDescription>& gpus_of(const ServerName& server) {
    const std::pair key(server.host, server.port);
    auto found = described_.find(key);
    if (found == described_.end()) found = described_.emplace(key, describe_node(server)).first;
    return found->second;
  }

 private:
  std::map<std::pair<std::string, std::uint16_t>, std::vector<GpuDescription>> described_;
};

ServerName single_server(const VirtualGpuSpec& spec) {
  const ServerName& first = spec.replicas.front().front();
  const char* feature = spec.replicas.size() > 1           ? "replicas (`,`)"
                        : spec.replicas.front().size() > 1 ? "split GPUs (`+`)"
                        : first.is_auto()                  ? "`auto`"
                                                           : nullptr;
  if (!feature) return first;
  throw Error(ErrorKind::unimplemented,
              fmt::format("this release does not support {} in the server list. Name each GPU as "
                          "HOST[@PORT][:GPU], with spaces between them",
                          feature));
}

std::vector<ServerName> chosen_servers(Nodes& nodes) {
  std::vector<ServerName> servers;
  for (const VirtualGpuSpec& spec : configured_servers()) servers.push_back(single_server(spec));
  if (!servers.empty()) return servers;
  try {
    ServerName local{.host = "localhost"};
    for (const std::size_t count = nodes.gpus_of(local).size(); local.gpu < count; ++local.gpu) {
      servers.push_back(local);
    }
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("DSCUDA_SERVER is not set, and {}", error.what()));
  }
  return servers;
}

}  // namespace

std::vector<Offer> find_offers(Report& report) {
  Nodes nodes;
  const JobIdentity job = JobIdentity::of_this_process();
  std::vector<Offer> offers;
  for (const ServerName& server : chosen_servers(nodes)) {
    const std::vector<GpuDescription>& gpus = nodes.gpus_of(server);
    if (server.gpu >= gpus.size()) {
      throw Error(ErrorKind::failed,
                  fmt::format("there is no {}: that node has {} GPU(s), numbered from 0. Try: "
                              "dscudactl nodes",
                              server.text(), gpus.size()));
    }
    const GpuDescription& gpu = gpus[server.gpu];
    if (gpu.emulated) {
      notify_once(NoticeLevel::warning,
                  fmt::format("{} is an emulated device: it runs on a CPU", server.text()));
    }
    notify(NoticeLevel::info, fmt::format("device {} is {} ({})", offers.size(), server.text(), gpu.name));
    offers.push_back({gpu, [server, job, &report]() -> std::unique_ptr<Device> {
                        return std::make_unique<Remote>(server.text(), admit_job(server, job), report);
                      }});
  }
  return offers;
}

}  // namespace dscuda::client
