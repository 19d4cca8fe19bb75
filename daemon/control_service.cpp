#include "daemon/control_service.h"

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/control/message.h"
#include "common/servers/text_file.h"

namespace dscuda::daemon {
namespace {

constexpr std::size_t kMaxWaitingRequests = 256;
constexpr unsigned kRequestsPerTurn = 16;
constexpr std::chrono::seconds kMaxWait{control::MAX_WAIT_SECONDS};

void write_failure(control::Reply::Builder reply, ErrorKind kind, const char* message) {
  auto failure = reply.initFailure();
  failure.setKind(static_cast<control::Failure::Kind>(kind));
  failure.setMessage(message);
}

}  // namespace

ControlService::ControlService(const Options& options, const StateDir& state, uid_t server_user, Trust& trust,
                               WarmPool& pool, JobTable& jobs)
    : options_(options),
      state_(state),
      server_user_(server_user),
      trust_(trust),
      pool_(pool),
      jobs_(jobs),
      socket_(state.socket_path(), trust) {}

void ControlService::prepare(Poller& poller) {
  line_.remove_if(
      [&](const Pending& pending) { return try_answer(pending, Clock::now() < pending.arrived + kMaxWait); });
  for (unsigned i = 0; i < kRequestsPerTurn; ++i) {
    auto envelope = socket_.receive();
    if (!envelope) break;
    Pending pending{std::move(*envelope), Clock::now()};
    if (!try_answer(pending, line_.size() < kMaxWaitingRequests)) line_.push_back(std::move(pending));
  }
  if (!line_.empty()) poller.wake_at(line_.front().arrived + kMaxWait);
  socket_.prepare(poller);
}

bool ControlService::try_answer(const Pending& pending, bool may_wait) {
  capnp::MallocMessageBuilder message;
  auto reply = message.initRoot<control::Reply>();
  try {
    if (!try_serve(pending, reply)) {
      if (may_wait) return false;
      write_failure(reply, ErrorKind::overloaded, "no server became ready in time. Try again later");
    }
  } catch (const Error& error) {
    write_failure(reply, error.kind(), error.what());
  } catch (const kj::Exception&) {
    write_failure(reply, ErrorKind::failed, "the request is malformed");
  }
  socket_.reply(pending.envelope.route, serialize(message));
  return true;
}

bool ControlService::try_serve(const Pending& pending, control::Reply::Builder reply) {
  const auto user = trust_.identify(pending.envelope.sender);
  if (!user)
    throw Error(ErrorKind::failed, "this key is revoked or not in the roster. Ask the cluster's admin");
  ReceivedMessage message(pending.envelope.body);
  const auto request = message.root<control::Request>();
  if (request.getVersion() != control::PROTOCOL_VERSION) {
    throw Error(
        ErrorKind::unimplemented,
        fmt::format("its dscudad {} speaks protocol {}, not {}. Install the same DS-CUDA release on both",
                    DSCUDA_VERSION, control::PROTOCOL_VERSION, request.getVersion()));
  }
  if (!pool_.ready()) return false;
  switch (request.which()) {
    case control::Request::DESCRIBE_NODE:
      describe(reply.initNode());
      return true;
    case control::Request::ADMIT_JOB:
      return try_admit(request.getAdmitJob(), *user, pending.arrived, reply);
    case control::Request::LIST_JOBS:
      list_jobs(*user, reply);
      return true;
  }
  throw Error(ErrorKind::unimplemented,
              "its dscudad " DSCUDA_VERSION " does not know this request. Upgrade it");
}

bool ControlService::try_admit(control::Admission::Reader admission, const Member& user,
                               Clock::time_point arrived, control::Reply::Builder reply) {
  const unsigned gpu = admission.getGpu();
  const JobIdentity identity{admission.getJobId(), printable(view_of(admission.getProgram()))};
  if (!is_member_name(view_of(admission.getJobId()))) {
    throw Error(ErrorKind::failed, "a job id is up to 32 letters, digits, '.', '_' and '-'");
  }
  if (gpu >= pool_.gpu_count()) {
    throw Error(ErrorKind::failed,
                fmt::format("that node has no GPU {}; it has {}, numbered from 0. Try: dscudactl nodes", gpu,
                            pool_.gpu_count()));
  }
  if (jobs_.live_count() >= options_.max_jobs) {
    throw Error(
        ErrorKind::overloaded,
        fmt::format("that node is at its limit of {} jobs. Try again later, or raise --max-jobs there",
                    options_.max_jobs));
  }
  const UniqueFd module_cache = state_.open_module_cache(user, server_user_);
  const Cipher best =
      admission.getHasAesGcm() && has_aes_gcm() ? Cipher::aes256_gcm : Cipher::chacha20_poly1305;
  const LaneTicket ticket{random_key(), random_key(), encrypts_lanes() ? best : Cipher::none};
  while (auto server = pool_.take(gpu, arrived)) {
    if (!jobs_.start({std::move(*server), gpu, identity, user, ticket}, module_cache)) continue;
    auto out = reply.initTicket();
    out.setId(data_of(ticket.id));
    out.setSessionKey(data_of(ticket.session_key));
    out.setCipher(static_cast<control::Cipher>(ticket.cipher));
    return true;
  }
  return false;
}

void ControlService::describe(control::Node::Builder node) const {
  auto gpus = node.initGpus(pool_.gpu_count());
  for (unsigned i = 0; i < gpus.size(); ++i) write_gpu(pool_.gpu(i), gpus[i]);
  node.setJobCount(jobs_.live_count());
  node.setMaxJobs(options_.max_jobs);
  node.setEncryptsLanes(encrypts_lanes());
}

void ControlService::list_jobs(const Member& user, control::Reply::Builder reply) const {
  std::vector<const Job*> visible;
  for (const Job& job : jobs_.all()) {
    if (job.is_live() && (user.role == Role::admin || job.user.public_key == user.public_key))
      visible.push_back(&job);
  }
  auto list = reply.initJobs(visible.size());
  for (unsigned i = 0; i < list.size(); ++i) {
    const Job& job = *visible[i];
    list[i].setId(job.identity.id);
    list[i].setUser(job.user.name);
    list[i].setProgram(job.identity.program);
    list[i].setGpu(job.gpu);
    list[i].setServerPid(job.server.pid());
    list[i].setAgeSeconds(std::chrono::floor<std::chrono::seconds>(Clock::now() - job.started).count());
  }
}

}  // namespace dscuda::daemon
