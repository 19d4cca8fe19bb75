// The requests about jobs that are already here, and who may make them.
//
// Users act on their own jobs, and admins on all. The machine's owner sees every job and can drain the node,
// but has no say over a job beyond this machine: not where it goes, nor whether it carries on.
#pragma once

#include "daemon/drain.h"

namespace dscuda::daemon {

struct Caller {
  Member member;
  bool is_owner = false;  // Came by the owner's socket.

  bool sees(const Key& user) const {
    return is_owner || member.role == Role::admin || member.public_key == user;
  }
  void require_key() const;
};

class JobRequests {
 public:
  JobRequests(JobTable& jobs, Orders& orders, Drain& drain) : jobs_(jobs), orders_(orders), drain_(drain) {}

  // False when the answer should wait. `is_due` says that one who follows progress has waited enough.
  bool try_serve(control::Request::Reader request, const Caller& caller, bool is_due,
                 control::Reply::Builder reply);

 private:
  void list(const Caller& caller, control::Reply::Builder reply) const;
  void move(control::MoveRequest::Reader request, const Caller& caller, control::Reply::Builder reply);
  bool try_follow_move(std::uint64_t id, const Caller& caller, bool is_due,
                       control::Reply::Builder reply) const;
  bool try_end(capnp::List<std::uint64_t>::Reader serials, const Caller& caller);
  void drain(control::DrainRequest::Reader request, const Caller& caller);
  void write_departures(control::Reply::Builder reply) const;

  Job* find_job(std::uint64_t serial, const Caller& caller) const;
  const Move& find_move(std::uint64_t id, const Caller& caller) const;

  JobTable& jobs_;
  Orders& orders_;
  Drain& drain_;
};

}  // namespace dscuda::daemon
