// The Device that is one server at a time. It keeps account of the job's objects, so that the job can be
// moved (migration.h) and, with recovery on, outlive its server (protection.h). The layers above see neither.
#pragma once

#include "client/recovery/keeper.h"

namespace dscuda::client {

// The first command must be `track`.
class Mobile final : public Device {
 public:
  // `on_change` hears of each new server, and must not wait for the job.
  Mobile(const HomePtr& home, const ServerName& first_server, const Needs& needs,
         const RecoverySettings& settings, Placement& placement, Report& report,
         std::function<void(const HomePtr&)> on_change);
  ~Mobile() override { Mobile::close(); }

  void submit(Command& command, Bytes data, std::shared_ptr<Completion> completion) override;
  void wait(Completion& completion) override;
  void flush() override { residence_.home()->remote.flush(); }
  void call(Command& command, Bytes data, const std::shared_ptr<Completion>& completion) override;
  std::optional<CudaError> loss() const override;
  void close() override;

 private:
  // Gives the server to wait on, if the caller waits and the answer is still to come.
  HomePtr dispatch(Command& command, Bytes data, const std::shared_ptr<Completion>& completion,
                   bool caller_waits);
  void ask(Purpose purpose, Command& command, Bytes data, const std::shared_ptr<Completion>& completion);
  void note(Purpose purpose, Command& command, Bytes data);
  void drill();

  Residence residence_;
  HomePtr home_;  // Under the gate.
  std::unique_ptr<Protection> protection_;
  Keeper keeper_;

  std::mutex drill_mutex_;
  Drill drill_;
  std::uint64_t commands_since_drill_ = 0;
  unsigned drills_ = 0;
};

}  // namespace dscuda::client
