// Lets a job outlive its server: checkpoints on the client's machine, a journal of all since, and the
// failover that puts the two together on another server.
//
// The program waits only while the server takes a snapshot on its GPU; the chunks that changed are fetched
// while it runs on. A replay must give every answer that the program has already had. If a kernel is
// nondeterministic it cannot, and the user is told.
#pragma once

#include "client/recovery/checkpoint.h"
#include "client/recovery/flights.h"

namespace dscuda::client {

class Protection {
 public:
  Protection(Residence& residence, Placement& placement, RecoverySettings settings, ServerName first_server,
             Report& report);

  // These need the gate.
  void record(Command& command, Bytes data, std::shared_ptr<Journal::Answer> answer = nullptr);
  std::shared_ptr<Completion> record_reading(Command& command, std::shared_ptr<Completion> caller);
  void recover_if_lost();  // Afterwards the job has a live server, or has ended.

  // These must not have it.
  void wait(Completion& caller);
  // Fails over, or takes a checkpoint, if it is time to. A checkpoint is left for later once `give_way` says
  // so.
  void look_after(const std::function<bool()>& give_way);

 private:
  using Clock = Residence::Clock;

  bool take_checkpoint(const std::function<void()>& check);  // False if the job would not come to rest.
  void note_divergence(Home& home);
  void fail_over(const HomePtr& lost);
  HomePtr restore_elsewhere(const Site& lost);
  void restore_on(const HomePtr& home);

  void give_up_journal(const std::string& why);

  Residence& residence_;
  Placement& placement_;
  const RecoverySettings settings_;
  const ServerName first_server_;
  Report& report_;
  Journal journal_;
  Flights flights_;
  CheckpointStore store_;

  // Under the gate. Only `look_after` changes the checkpoint, so it may read that without.
  Checkpoint checkpoint_;
  std::string unprotected_;  // If not empty, why the journal has a gap.
  std::uint64_t gaps_ = 0;
  std::string last_failure_ = "checkpoints cannot keep up with it";
  std::uint64_t output_shown_ = 0;
  unsigned failovers_in_a_row_ = 0;

  std::atomic<bool> changed_ = false;  // Since the last checkpoint.
  std::atomic<bool> overdue_ = false;  // A checkpoint is wanted whatever the period.
  Clock::time_point last_attempt_ = Clock::now();
  Clock::duration back_off_{};
  Clock::duration patience_ = kFirstPatience;  // For the job to come to rest.
};

}  // namespace dscuda::client
