#include "common/control/admission.h"

#include <cerrno>

#include "common/control/daemon_client.h"

namespace dscuda {
namespace {

class DaemonTicket : public JobTicket {
 public:
  DaemonTicket(const ServerName& server, const JobIdentity& job)
      : daemon_(server, find_client_credentials(Role::user)), ticket_(daemon_.admit(job)) {}

  Lane open_lane(unsigned index) const override { return daemon_.open_lane(ticket_, index); }
  PeerAccess peer_access() const override { return {daemon_.address(), peer_ticket(ticket_)}; }

 private:
  DaemonClient daemon_;
  LaneTicket ticket_;
};

}  // namespace

LaneTicket peer_ticket(const LaneTicket& ticket) {
  return {ticket.id, derive_key(ticket.session_key, "peer lanes"), ticket.cipher};
}

std::vector<GpuDescription> describe_node(const ServerName& server) {
  return DaemonClient(server, find_client_credentials(Role::user)).describe().gpus;
}

JobIdentity JobIdentity::of_this_process() {
  // The same at every call, but a forked child is another job.
  static const Key seed = random_key();
  const Key id = derive_key(seed, "job id", {bytes_of(getpid())});
  return {to_hex(std::span(id).first(6)), program_invocation_short_name};
}

std::unique_ptr<JobTicket> admit_job(const ServerName& server, const JobIdentity& job) {
  return std::make_unique<DaemonTicket>(server, job);
}

}  // namespace dscuda
