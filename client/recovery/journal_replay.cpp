#include "client/recovery/journal_replay.h"

#include <fmt/core.h>

#include <map>

#include "client/recovery/rebuild.h"
#include "common/calls/command_traits.h"

namespace dscuda::client {
namespace {

struct Check : Completion {
  Result expected;
  std::uint64_t digest = 0;
};

class JournalReplay {
 public:
  JournalReplay(Home& home, Flights& flights, std::function<void()> diverged)
      : server_(home.remote), unbuilt_(home.unbuilt), flights_(flights), diverged_(std::move(diverged)) {}

  void run(Journal::Position position, Command& command, Bytes data,
           const std::shared_ptr<Journal::Answer>& answer) {
    await_checks(position);
    unbuilt_.build_for(command, server_);
    if (answer && answer->given) return check(command, *answer);
    if (answer) return server_.submit(command, {}, flights_.launch(answer));
    if (command->getReplyWanted() && calls::traits_of(command.root()).mode != calls::Mode::queued) {
      demand(server_, command, data);
    } else {
      server_.submit(command, data, nullptr);
    }
  }

  void await_checks(Journal::Position position) {
    for (; !checks_.empty() && checks_.begin()->first <= position; checks_.erase(checks_.begin())) {
      Check& check = *checks_.begin()->second;
      server_.wait(check);
      if (check.status == check.expected.status) {
        if (check.status == CUDA_SUCCESS && check.digest != check.expected.digest && diverged_)
          std::exchange(diverged_, nullptr)();
      } else if (!server_.loss()) {
        throw CudaError(check.status,
                        fmt::format("the replay gave CUDA status {} where the program had seen {}",
                                    static_cast<int>(check.status), static_cast<int>(check.expected.status)));
      }
    }
    if (server_.loss()) throw CudaError(CUDA_ERROR_DEVICE_UNAVAILABLE, "its server was lost");
  }

 private:
  void check(Command& command, const Journal::Answer& answer) {
    if (answer.result.status == CUDA_ERROR_NOT_READY) return;
    const auto check = std::make_shared<Check>();
    check->expected = answer.result;
    if (command->isSynchronize()) command->getSynchronize().setOnlyAsk(false);
    if (!command->isSynchronize()) {
      command->setDigestOnly(true);
      check->destination = std::as_writable_bytes(std::span(&check->digest, 1));
    }
    server_.submit(command, {}, check);
    checks_.emplace(answer.given_at, check);
  }

  Remote& server_;
  UnbuiltGraphs& unbuilt_;
  Flights& flights_;
  std::function<void()> diverged_;
  std::multimap<Journal::Position, std::shared_ptr<Check>> checks_;
};

}  // namespace

void replay(const Journal& journal, Home& home, Flights& flights, const std::function<void()>& diverged) {
  JournalReplay replay(home, flights, diverged);
  journal.for_each([&](auto&&... entry) { replay.run(entry...); });
  replay.await_checks(journal.end());
}

}  // namespace dscuda::client
