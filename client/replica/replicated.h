// The Device that is several others doing the same work. Nothing that they answer reaches the program
// until all have answered alike, or the difference has been put right (vote.h, replay.h).
#pragma once

#include "client/replica/control.h"
#include "client/replica/ledger.h"

namespace dscuda::client {

class Replicated final : public Device {
 public:
  Replicated(const std::vector<std::shared_ptr<Seat>>& seats, const RecoverySettings& settings,
             ReplicaControl& control, unsigned ordinal, Report& report);

  void submit(Command& command, Bytes data, std::shared_ptr<Completion> completion) override;
  void flush() override;
  void wait(Completion& completion) override;
  void call(Command& command, Bytes data, const std::shared_ptr<Completion>& completion) override;
  std::optional<CudaError> loss() const override;
  void close() override;

 private:
  void dispatch(Command& command, Bytes data, const std::shared_ptr<Completion>& completion,
                bool caller_waits);
  void do_work(Command& command, Bytes data);
  void do_unverifiable_work(Command& command);
  void start_reading(Command& command, const std::shared_ptr<Completion>& completion, bool caller_waits);
  void ask_all(Command& command, Bytes data, Completion& caller);
  std::vector<std::shared_ptr<Completion>> ask_survivors(Command& command, Bytes data);
  void note_created(Command& command, Bytes data, const std::vector<std::shared_ptr<Completion>>& answers);

  void note_setting(Command& command);
  void release(ObjectId id);

  std::optional<History::Position> record(Command& command, Bytes data, bool reads);
  void follow_control();
  void replace_retired();
  void checkpoint();
  void verify_arrived();
  void verify_all();
  void settle_mismatch();
  void report_mismatch();

  // A failure inside ends this device, unless it is one that leaves everything as it was.
  template <class Action>
  void or_end(const Action& action);
  void end_with(const CudaError& error);

  ReplicaControl& control_;
  Report& report_;
  std::mutex mutex_;
  Group group_;
  Ledger ledger_;
  bool recording_ = false;
  bool memory_awaits_release_ = false;
  std::uint64_t detections_ = 0;  // That the program's handler has yet to hear of.
  std::chrono::steady_clock::time_point last_reminder_ = std::chrono::steady_clock::now();
  std::optional<CudaError> end_;  // Fixed once `ended_` is set.
  std::atomic<bool> ended_ = false;
};

}  // namespace dscuda::client
