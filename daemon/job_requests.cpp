#include "daemon/job_requests.h"

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/control/message.h"
#include "common/servers/text_file.h"
#include "daemon/log.h"

namespace dscuda::daemon {
namespace {

constexpr std::size_t kMaxServerNameBytes = 300;
constexpr std::size_t kMaxSerials = 1024;
constexpr std::chrono::seconds kTargetLingers{5};  // After a failed move.

std::string server_name(capnp::Text::Reader text) {
  if (text.size() > kMaxServerNameBytes || printable(view_of(text), kMaxServerNameBytes) != view_of(text))
    throw Error(ErrorKind::failed, "a server is written HOST[@PORT][:GPU]");
  return text;
}

std::vector<std::string> hints_in(capnp::List<capnp::Text>::Reader list) {
  if (list.size() > control::MAX_HINTS)
    throw Error(ErrorKind::failed, fmt::format("a request has at most {} hints", control::MAX_HINTS));
  std::vector<std::string> hints;
  for (const auto hint : list) hints.push_back(server_name(hint));
  return hints;
}

void require_authority_over_node(const Caller& caller) {
  if (caller.is_owner || caller.member.role == Role::admin) return;
  throw Error(ErrorKind::failed,
              "only an admin or the machine's owner may drain or resume a node. Use an admin's key, or run "
              "this there as the daemon's user or root");
}

}  // namespace

void Caller::require_key() const {
  if (is_owner)
    throw Error(ErrorKind::failed, "the owner's socket only lists, drains and resumes. Use a key");
}

bool JobRequests::try_serve(control::Request::Reader request, const Caller& caller, bool is_due,
                            control::Reply::Builder reply) {
  switch (request.which()) {
    case control::Request::LIST_JOBS:
      list(caller, reply);
      return true;
    case control::Request::MOVE_JOB:
      move(request.getMoveJob(), caller, reply);
      return true;
    case control::Request::FOLLOW_MOVE:
      return try_follow_move(request.getFollowMove(), caller, is_due, reply);
    case control::Request::CANCEL_MOVE:
      orders_.cancel(find_move(request.getCancelMove(), caller).report.id);
      return try_follow_move(request.getCancelMove(), caller, is_due, reply);
    case control::Request::END_JOB:
      reply.setDone();
      return try_end(request.getEndJob(), caller);
    case control::Request::DRAIN:
      drain(request.getDrain(), caller);
      write_departures(reply);
      return true;
    case control::Request::FOLLOW_DRAIN:
      require_authority_over_node(caller);
      if (!drain_.is_on())
        throw Error(ErrorKind::failed, "someone has resumed that node. Try: dscudactl nodes");
      if (!is_due && !drain_.is_settled()) return false;
      write_departures(reply);
      return true;
    case control::Request::RESUME:
      require_authority_over_node(caller);
      drain_.resume();
      log_info("resumed by " + caller.member.name);
      reply.setDone();
      return true;
    default:
      throw Error(ErrorKind::unimplemented,
                  "its dscudad " DSCUDA_VERSION " does not know this request. Upgrade it");
  }
}

Job* JobRequests::find_job(std::uint64_t serial, const Caller& caller) const {
  caller.require_key();
  Job* job = find_by_serial(jobs_, serial);
  if (job && !caller.sees(job->user.public_key))
    throw Error(ErrorKind::failed, "that job is another user's. Ask them, or the cluster's admin");
  return job;
}

const Move& JobRequests::find_move(std::uint64_t id, const Caller& caller) const {
  caller.require_key();
  const Move* move = orders_.find(id);
  if (move && caller.sees(move->user)) return *move;
  throw Error(ErrorKind::failed, "it knows of no such move of yours. Try: dscudactl jobs");
}

void JobRequests::list(const Caller& caller, control::Reply::Builder reply) const {
  std::vector<std::pair<const Job*, const Move*>> visible;
  for (const Job& job : jobs_.all()) {
    if (!job.is_live() || !caller.sees(job.user.public_key)) continue;
    const Move* move = orders_.latest(job.serial);
    if (!move || move->report.phase != MoveStatus::Phase::MOVED) visible.emplace_back(&job, move);
  }
  const Clock::time_point now = Clock::now();
  auto list = reply.initJobs(visible.size());
  for (unsigned i = 0; i < list.size(); ++i) {
    const auto [job, move] = visible[i];
    list[i].setId(job->identity.id);
    list[i].setUser(job->user.name);
    list[i].setProgram(job->identity.program);
    list[i].setGpu(job->gpu);
    list[i].setServerPid(job->server.pid());
    list[i].setAgeSeconds(std::chrono::floor<std::chrono::seconds>(now - job->started).count());
    list[i].setAgeMilliseconds(std::chrono::floor<std::chrono::milliseconds>(now - job->started).count());
    list[i].setSerial(job->serial);
    if (move && (!move->report.is_over() || now < move->heard + kTargetLingers))
      write_move(move->status(), list[i].initMove());
  }
}

void JobRequests::move(control::MoveRequest::Reader request, const Caller& caller,
                       control::Reply::Builder reply) {
  Job* job = find_job(request.getSerial(), caller);
  if (!job || !job->is_live())
    throw Error(ErrorKind::failed, "the job has just left that server. Try: dscudactl jobs");
  const Move& move =
      orders_.move(*job, server_name(request.getOrder().getTarget()), hints_in(request.getOrder().getHints()),
                   std::chrono::seconds(request.getPatienceSeconds()));
  log_info(fmt::format("job {} is ordered off GPU {} by {}", job->identity.id, job->gpu, caller.member.name));
  write_move(move.status(), reply.initMove());
}

bool JobRequests::try_follow_move(std::uint64_t id, const Caller& caller, bool is_due,
                                  control::Reply::Builder reply) const {
  const Move& move = find_move(id, caller);
  // The old server still counts against the node's limit, and the next move may be the way back.
  const Job* source = find_by_serial(jobs_, move.serial);
  const bool holds_source = move.report.phase == MoveStatus::Phase::MOVED && source && source->is_live();
  if (!is_due && (!move.report.is_over() || holds_source)) return false;
  write_move(move.status(), reply.initMove());
  return true;
}

bool JobRequests::try_end(capnp::List<std::uint64_t>::Reader serials, const Caller& caller) {
  if (serials.size() > kMaxSerials)
    throw Error(ErrorKind::failed, fmt::format("a job has at most {} servers", kMaxSerials));
  std::vector<Job*> servers;
  for (const std::uint64_t serial : serials) {
    if (Job* job = find_job(serial, caller); job && job->is_live()) servers.push_back(job);
  }
  for (Job* job : servers)
    orders_.end(*job, fmt::format("{} ended the job with dscudactl kill", caller.member.name));
  return servers.empty();
}

void JobRequests::drain(control::DrainRequest::Reader request, const Caller& caller) {
  require_authority_over_node(caller);
  std::vector<std::string> hints = hints_in(request.getHints());
  log_info(fmt::format("drained{} by {}", request.getForce() ? " with force" : "", caller.member.name));
  drain_.start(std::move(hints), request.getForce()
                                     ? std::optional(std::chrono::seconds(request.getForceSeconds()))
                                     : std::nullopt);
}

void JobRequests::write_departures(control::Reply::Builder reply) const {
  const std::vector<Departure> departures = drain_.departures();
  auto list = reply.initDepartures(departures.size());
  for (unsigned i = 0; i < list.size(); ++i) write_departure(departures[i], list[i]);
}

}  // namespace dscuda::daemon
