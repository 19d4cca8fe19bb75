// A daemon as its clients see it. Every failure is an Error that names the server, the cause and the
// next step.
//
// ZeroMQ hides why a connection fails, so a plain probe goes first: it finds the address that
// answers, the daemon's version, and whether it wants a key. The probe is not authenticated, so a
// client that has a key believes "no key needed" only from its own user's process on loopback.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/control/admission.h"
#include "common/keys/credentials.h"
#include "common/transport/lane_handshake.h"

namespace dscuda {

struct NodeStatus {
  std::vector<GpuDescription> gpus;
  unsigned job_count = 0;
  unsigned max_jobs = 0;
  bool encrypts_lanes = false;
};

// One server's part in a job.
struct JobStatus {
  std::string id;
  std::string user;
  std::string program;
  unsigned gpu = 0;
  int server_pid = 0;
  std::uint64_t age_seconds = 0;
};

class DaemonClient {
 public:
  DaemonClient(ServerName server, std::optional<Credentials> credentials);

  NodeStatus describe() const;
  LaneTicket admit(const JobIdentity& job) const;
  std::vector<JobStatus> jobs() const;
  Lane open_lane(const LaneTicket& ticket, unsigned index) const;

  const Address& address() const { return address_; }
  const std::string& release() const { return release_; }
  bool authenticated() const { return credentials_.has_value(); }

 private:
  template <class Fill, class Read>
  auto call(Fill fill, Read read) const;
  std::vector<std::byte> exchange(Bytes request) const;

  ServerName server_;
  std::optional<Credentials> credentials_;  // Dropped when the daemon has none.
  Address address_;
  std::string release_;
};

}  // namespace dscuda
