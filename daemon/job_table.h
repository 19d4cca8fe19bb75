// The servers that have been given to clients.
//
// A server ends itself when its client goes. So that a hung one cannot hold a GPU, the daemon keeps a
// copy of lane 0, which it never reads, and kills a server that outlives that connection.
#pragma once

#include <bitset>
#include <list>

#include "common/control/admission.h"
#include "common/transport/lane_handshake.h"
#include "daemon/poller.h"
#include "daemon/server_process.h"
#include "daemon/trust.h"

namespace dscuda::daemon {

struct Job {
  enum class Stage { admitted, running, ending, killed };

  ServerProcess server;
  unsigned gpu;
  JobIdentity identity;
  Member user;
  LaneTicket ticket;

  Stage stage = Stage::admitted;
  Clock::time_point started = Clock::now();
  Clock::time_point deadline = Clock::time_point::max();
  std::bitset<kMaxLanes> opened_lanes;
  UniqueFd first_lane;

  bool is_live() const { return stage == Stage::admitted || stage == Stage::running; }
};

class JobTable {
 public:
  JobTable(Trust& trust, std::uint64_t module_cache_bytes);
  ~JobTable();

  // False when the server turns out to have died.
  [[nodiscard]] bool start(Job job, const UniqueFd& module_cache);

  // The job that is waiting for this lane, if any. Good until the next turn.
  Job* find(const LaneHello& hello);
  void hand_over(Job& job, unsigned index, const LaneKeys& keys, UniqueFd socket);

  const std::list<Job>& all() const { return jobs_; }
  unsigned live_count() const;

  // Calls `vacated` with each GPU that has lost its last job.
  void reap(const std::function<void(unsigned)>& vacated);
  void prepare(Poller& poller);

 private:
  void inspect(Job& job);

  Trust& trust_;
  std::uint64_t module_cache_bytes_;
  std::list<Job> jobs_;
  Clock::time_point next_inspection_;
};

}  // namespace dscuda::daemon
