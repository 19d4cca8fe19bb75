#include "client/core/offers.h"

#include <fmt/core.h>

#include <cstdlib>
#include <map>

#include "client/remote/remote.h"
#include "client/replica/replicated.h"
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

using Replicas = std::vector<ServerName>;

Replicas replicas_of(const VirtualGpuSpec& spec) {
  Replicas replicas;
  for (const std::vector<ServerName>& members : spec.replicas) {
    if (members.size() > 1 || members.front().is_auto()) {
      throw Error(
          ErrorKind::unimplemented,
          fmt::format("this release does not support {} in the server list. Name each GPU as "
                      "HOST[@PORT][:GPU], with spaces between virtual GPUs and commas between replicas",
                      members.size() > 1 ? "split GPUs (`+`)" : "`auto`"));
    }
    replicas.push_back(members.front());
  }
  return replicas;
}

std::vector<Replicas> chosen_servers(Nodes& nodes) {
  std::vector<Replicas> gpus;
  for (const VirtualGpuSpec& spec : configured_servers()) gpus.push_back(replicas_of(spec));
  if (!gpus.empty()) return gpus;
  try {
    ServerName local{.host = "localhost"};
    for (const std::size_t count = std::min(nodes.gpus_of(local).size(), kMaxVirtualGpus); local.gpu < count;
         ++local.gpu) {
      gpus.push_back({local});
    }
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("DSCUDA_SERVER is not set, and {}", error.what()));
  }
  return gpus;
}

Offer offer_of(const ServerName& server, Nodes& nodes, const JobIdentity& job, Report& report, bool alone) {
  const std::vector<GpuDescription>& gpus = nodes.gpus_of(server);
  if (server.gpu >= gpus.size()) {
    throw Error(ErrorKind::failed,
                fmt::format("there is no {}: that node has {} GPU(s), numbered from 0. Try: dscudactl nodes",
                            server.text(), gpus.size()));
  }
  const GpuDescription& gpu = gpus[server.gpu];
  if (gpu.emulated) {
    notify_once(NoticeLevel::warning,
                fmt::format("{} is an emulated device: it runs on a CPU", server.text()));
  }
  return {gpu, [server, job, &report, alone]() -> std::unique_ptr<Device> {
            return std::make_unique<Remote>(server.text(), admit_job(server, job), report, alone);
          }};
}

Offer replicated(const std::vector<Replica>& replicas, const RecoverySettings& settings, unsigned ordinal,
                 Report& report) {
  GpuDescription description = replicas.front().offer.description;
  for (const Replica& each : replicas) {
    description.total_memory = std::min(description.total_memory, each.offer.description.total_memory);
  }
  return {description, [replicas, settings, ordinal, &report]() -> std::unique_ptr<Device> {
            return std::make_unique<Replicated>(replicas, settings, replica_control(), ordinal, report);
          }};
}

}  // namespace

ReplicaControl& replica_control() {
  static ReplicaControl& control = *new ReplicaControl;  // Never destroyed, like the rest of the client.
  return control;
}

std::vector<Offer> find_offers(Report& report) {
  using Correction = ReplicaControl::Correction;
  const RecoverySettings settings = RecoverySettings::from_environment();
  if (auto unset = Correction::unset; settings.correct) {
    replica_control().correction.compare_exchange_strong(
        unset, *settings.correct ? Correction::on : Correction::off);
  }
  if (const char* spares = std::getenv("DSCUDA_SERVER_SPARE"); spares && *spares) {
    notify(
        NoticeLevel::warning,
        "DSCUDA_SERVER_SPARE has no effect in this release. To survive the loss of a server, name replicas");
  }
  Nodes nodes;
  const JobIdentity job = JobIdentity::of_this_process();
  std::vector<Offer> offers;
  for (const Replicas& servers : chosen_servers(nodes)) {
    std::vector<Replica> replicas;
    for (const ServerName& server : servers) {
      replicas.push_back({server.text(), offer_of(server, nodes, job, report, servers.size() == 1)});
      notify(NoticeLevel::info, fmt::format("device {} uses {} ({})", offers.size(), server.text(),
                                            replicas.back().offer.description.name));
    }
    replica_control().replicas.at(offers.size()) = replicas.size();
    offers.push_back(replicas.size() == 1 ? replicas.front().offer
                                          : replicated(replicas, settings, offers.size(), report));
  }
  return offers;
}

}  // namespace dscuda::client
