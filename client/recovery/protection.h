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
  void look_after();  // Fails over, or takes a checkpoint, if it is time to.

 private:
  using Clock = Residence::Clock;

  void take_checkpoint();
  void fail_over(const HomePtr& lost);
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
  std::atomic<bool> journal_full_ = false;
  Clock::time_point last_attempt_ = Clock::now();
  Clock::duration back_off_{};
};

}  // namespace dscuda::client
