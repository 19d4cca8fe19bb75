#include "client/recovery/mobile.h"

#include "client/recovery/collecting_wait.h"

namespace dscuda::client {
namespace {

constexpr unsigned kDrillsToDouble = 4;

bool is_cooperative(wire::Command::Reader command) {
  bool found = false;
  if (command.isBuildGraph()) {
    for (const auto node : command.getBuildGraph().getNodes()) found |= is_cooperative(node.getCommand());
  } else if (command.isLaunch() && command.getLaunch().hasAttributes()) {
    for (const auto each : command.getLaunch().getAttributes()) found |= makes_cooperative(each);
  }
  return found;
}

}  // namespace

Mobile::Mobile(const HomePtr& home, const ServerName& first_server, const Needs& needs,
               const RecoverySettings& settings, Placement& placement, Report& report,
               std::function<void(const HomePtr&)> on_change)
    : residence_(home, needs,
                 [this, on_change = std::move(on_change)](const HomePtr& next) {
                   home_ = next;
                   keeper_.attend(next);
                   on_change(next);
                 }),
      home_(home),
      protection_(needs.can_fail_over
                      ? std::make_unique<Protection>(residence_, placement, settings, first_server, report)
                      : nullptr),
      keeper_(residence_, placement, protection_.get(), first_server, report),
      drill_(settings.drill) {}

void Mobile::submit(Command& command, Bytes data, std::shared_ptr<Completion> completion) {
  dispatch(command, data, completion, false);
}

void Mobile::call(Command& command, Bytes data, const std::shared_ptr<Completion>& completion) {
  if (protection_ && wait_then_collect(*this, command, completion)) return;
  if (const HomePtr home = dispatch(command, data, completion, true)) home->remote.await(*completion);
  if (!completion->done) wait(*completion);
}

void Mobile::wait(Completion& completion) {
  // A move waits for every answer, so one that is outstanding is the present server's.
  protection_ ? protection_->wait(completion) : residence_.home()->remote.wait(completion);
}

HomePtr Mobile::dispatch(Command& command, Bytes data, const std::shared_ptr<Completion>& completion,
                         bool caller_waits) {
  if (drill_.kind != Drill::Kind::none) drill();
  const Purpose purpose = purpose_of(command.root());
  const std::lock_guard held(residence_.gate);
  if (protection_ && home_->remote.loss()) protection_->recover_if_lost();
  if (const auto ending = residence_.ending()) {
    if (completion) fail(*completion, *ending);
  } else if (!completion) {
    home_->unbuilt.build_for(command, home_->remote);
    home_->remote.submit(command, data, nullptr);
    note(purpose, command, data);
  } else if (purpose != Purpose::reading && (purpose != Purpose::question || protection_)) {
    ask(purpose, command, data, completion);
  } else if (protection_) {
    const auto flight = protection_->record_reading(command, completion);
    home_->remote.submit(command, data, flight);
  } else if (caller_waits) {
    home_->remote.send_now(command, data, completion);
    return home_;
  } else {
    home_->remote.submit(command, data, completion);
  }
  return nullptr;
}

// The server does nothing else until it has answered one of these, so holding the gate delays no command.
void Mobile::ask(Purpose purpose, Command& command, Bytes data,
                 const std::shared_ptr<Completion>& completion) {
  const auto outcome = std::make_shared<Completion>();
  outcome->destination = completion->destination;
  while (true) {
    home_->remote.call(command, data, outcome);
    if (!protection_ || outcome->status == CUDA_SUCCESS || !home_->remote.loss()) break;
    protection_->recover_if_lost();
    if (residence_.ending()) break;
    outcome->done = false;
  }
  if (outcome->status != CUDA_SUCCESS)
    return fail(*completion, residence_.ending().value_or(CudaError(outcome->status, outcome->message)));
  const auto alias =
      make_repeatable(command, outcome->destination.empty() ? Bytes(outcome->answer) : outcome->destination);
  note(purpose, command, data);
  if (alias) {
    // This server has no use for it, but refuses one that overlaps an alias from an earlier server.
    home_->remote.submit(*alias, {}, nullptr);
    note(Purpose::setting, *alias, {});
  }
  completion->answer = std::move(outcome->answer);
  completion->status = CUDA_SUCCESS;
  if (completion->on_answer) completion->on_answer(completion->answer);
  completion->done = true;
}

void Mobile::note(Purpose purpose, Command& command, Bytes data) {
  if (purpose == Purpose::question) return;
  if (purpose == Purpose::creation) residence_.objects.add_object(command, data);
  if (purpose == Purpose::setting) residence_.objects.add_setting(command);
  if (purpose == Purpose::release) residence_.objects.release(ObjectId{command->getRelease()});
  if (is_cooperative(command.root())) residence_.needs.launches_cooperatively = true;
  if (protection_) protection_->record(command, data);
}

void Mobile::drill() {
  const std::unique_lock lock(drill_mutex_, std::try_to_lock);
  if (!lock || loss() || commands_since_drill_++ < drill_.every) return;  // Never before `track`.
  commands_since_drill_ = 1;
  if (++drills_ % kDrillsToDouble == 0) drill_.every *= 2;
  if (drill_.kind == Drill::Kind::migrate) return keeper_.move_now();
  if (protection_) residence_.home()->remote.fail("DSCUDA_DRILL dropped it");
}

std::optional<CudaError> Mobile::loss() const {
  return protection_ ? residence_.ending() : residence_.loss();
}

void Mobile::close() {
  residence_.end(CudaError(CUDA_ERROR_CONTEXT_IS_DESTROYED));
  if (!protection_) return;
  const std::lock_guard held(residence_.gate);
  protection_->recover_if_lost();  // Fails what is outstanding.
}

}  // namespace dscuda::client
