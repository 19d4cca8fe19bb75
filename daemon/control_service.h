// Answers the requests of control.capnp.
//
// A request that needs a server which is still starting stays in line, and is tried again in each
// turn, oldest first. Its sender is identified anew each time, so a revocation also reaches it.
#pragma once

#include <list>

#include "common/schema/control.capnp.h"
#include "daemon/control_socket.h"
#include "daemon/job_table.h"
#include "daemon/state_dir.h"
#include "daemon/warm_pool.h"

namespace dscuda::daemon {

class ControlService {
 public:
  ControlService(const Options& options, const StateDir& state, uid_t server_user, Trust& trust,
                 WarmPool& pool, JobTable& jobs);

  // Comes before the pool and the job table are prepared, since it changes what they wait for.
  void prepare(Poller& poller);

 private:
  struct Pending {
    Envelope envelope;
    Clock::time_point arrived;
  };

  // Each gives false when the request has to wait.
  bool try_answer(const Pending& pending, bool may_wait);
  bool try_serve(const Pending& pending, control::Reply::Builder reply);
  bool try_admit(control::Admission::Reader admission, const Member& user, Clock::time_point arrived,
                 control::Reply::Builder reply);

  void describe(control::Node::Builder node) const;
  void list_jobs(const Member& user, control::Reply::Builder reply) const;
  bool encrypts_lanes() const { return trust_.has_credentials() && options_.encrypt_lanes; }

  const Options& options_;
  const StateDir& state_;
  uid_t server_user_;
  Trust& trust_;
  WarmPool& pool_;
  JobTable& jobs_;
  ControlSocket socket_;
  std::list<Pending> line_;
};

}  // namespace dscuda::daemon
