#include "daemon/job_table.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/control/message.h"
#include "common/control/packet.h"
#include "daemon/log.h"

namespace dscuda::daemon {
namespace {

constexpr std::chrono::seconds kConnectLimit{10};
constexpr std::chrono::seconds kExitLimit{3};
constexpr std::chrono::seconds kInspectionPeriod{2};

std::string label(const Job& job) {
  return fmt::format("job {} on GPU {} (server {})", job.identity.id, job.gpu, job.server.pid());
}

void let_end(Job& job) {
  if (!job.is_live()) return;
  job.stage = Job::Stage::ending;
  job.deadline = Clock::now() + kExitLimit;
  job.first_lane.reset();
}

void kill_job(Job& job, std::string_view why) {
  log_warning(fmt::format("{} is killed: {}", label(job), why));
  job.stage = Job::Stage::killed;
  job.deadline = Clock::time_point::max();
  job.server.kill();
  job.first_lane.reset();
}

}  // namespace

JobTable::JobTable(Trust& trust, std::uint64_t module_cache_bytes)
    : trust_(trust), module_cache_bytes_(module_cache_bytes) {}

JobTable::~JobTable() {
  for (Job& job : jobs_) job.server.kill();
}

bool JobTable::start(Job new_job, const UniqueFd& module_cache) {
  Job& job = jobs_.emplace_back(std::move(new_job));
  job.deadline = job.started + kConnectLimit;
  capnp::MallocMessageBuilder message;
  auto order = message.initRoot<control::ServerOrder>().initJob();
  order.setId(job.identity.id);
  order.setModuleCacheBytes(module_cache_bytes_);
  if (!send_packet(job.server.link(), serialize(message), module_cache.get())) {
    let_end(job);
    return false;
  }
  log_info(fmt::format("{} starts: {} of {}", label(job), job.identity.program, job.user.name));
  return true;
}

Job* JobTable::find(const LaneHello& hello) {
  for (Job& job : jobs_) {
    if (job.is_live() && same_key(job.ticket.id, hello.ticket_id)) {
      return hello.index < kMaxLanes && !job.opened_lanes[hello.index] ? &job : nullptr;
    }
  }
  return nullptr;
}

void JobTable::hand_over(Job& job, unsigned index, const LaneKeys& keys, UniqueFd socket) {
  capnp::MallocMessageBuilder message;
  auto order = message.initRoot<control::ServerOrder>().initLane();
  order.setIndex(index);
  order.setCipher(static_cast<control::Cipher>(keys.cipher));
  order.setKeyToServer(data_of(keys.to_server));
  order.setKeyToClient(data_of(keys.to_client));
  if (!send_packet(job.server.link(), serialize(message), socket.get())) return let_end(job);
  job.opened_lanes.set(index);
  if (index != 0) return;
  job.stage = Job::Stage::running;
  job.deadline = Clock::time_point::max();
  job.first_lane = std::move(socket);
}

unsigned JobTable::live_count() const {
  return std::count_if(jobs_.begin(), jobs_.end(), [](const Job& job) { return job.is_live(); });
}

void JobTable::reap(const std::function<void(unsigned)>& vacated) {
  for (auto job = jobs_.begin(); job != jobs_.end();) {
    if (!job->server.reap()) {
      ++job;
      continue;
    }
    if (job->server.ended_well() || job->stage == Job::Stage::killed) {
      log_info(label(*job) + " has ended");
    } else {
      log_error(fmt::format("{} is lost: its server {}", label(*job), job->server.how_it_ended()));
    }
    const unsigned gpu = job->gpu;
    job = jobs_.erase(job);
    if (std::none_of(jobs_.begin(), jobs_.end(), [&](const Job& other) { return other.gpu == gpu; }))
      vacated(gpu);
  }
}

void JobTable::inspect(Job& job) {
  if (trust_.is_revoked(job.user.public_key)) {
    kill_job(job, fmt::format("the key of {} was revoked", job.user.name));
  } else if (job.first_lane && peer_is_silent(job.first_lane.get(), kClientSilenceLimit)) {
    ::shutdown(job.first_lane.get(), SHUT_RDWR);
    log_warning(label(job) + " has lost its client's machine");
  }
}

void JobTable::prepare(Poller& poller) {
  const Clock::time_point now = Clock::now();
  const bool inspecting = now >= next_inspection_;
  if (inspecting) next_inspection_ = now + kInspectionPeriod;
  for (Job& job : jobs_) {
    if (now >= job.deadline) {
      kill_job(job,
               job.stage == Job::Stage::admitted ? "its client never connected" : "it outlived its client");
    }
    if (inspecting && job.is_live()) inspect(job);
    poller.wake_at(job.deadline);
    if (!job.is_live()) continue;
    poller.wake_at(next_inspection_);

    // Neither wakes for data. The link hangs up when the server dies, and the copy of the lane must
    // then close at once, or the client would not notice.
    poller.watch(job.server.link(), 0, [&] { let_end(job); });
    if (job.first_lane) poller.watch(job.first_lane.get(), POLLRDHUP, [&] { let_end(job); });
  }
}

}  // namespace dscuda::daemon
