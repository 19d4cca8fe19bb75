#include "client/replica/vote.h"

#include <algorithm>

namespace dscuda::client {
namespace {

constexpr int kRereads = 4;

struct Settled {
  std::shared_ptr<const Reading> reading;
  Result result;
};

// The memory may have changed since, so what is read now counts only if it was also read then.
std::optional<Settled> settle(Ledger& ledger, const Unverified& item, const ReplicaPtr& sound) {
  const auto agreed = item.reading->agreed();
  const auto majority = agreed ? agreed : item.reading->majority();
  if (majority && item.reading->can_deliver(*majority)) return Settled{item.reading, *majority};

  const auto command = revive(ledger.history.read(ledger.history.at(*item.position).command).bytes);
  if (!command->root().isDownload()) return std::nullopt;
  const auto wanted = item.in_place ? Reading::Wanted::in_place : Reading::Wanted::buffered;
  for (int attempt = 0; attempt < kRereads; ++attempt) {
    const auto again =
        majority ? std::make_shared<Reading>(sound, *command, wanted, item.caller->destination)
                 : std::make_shared<Reading>(ledger.group, *command, wanted, item.caller->destination);
    again->wait();
    const auto result = again->agreed();
    if (result && (majority ? result == majority : item.reading->any_gave(*result)))
      return Settled{again, *result};
  }
  return std::nullopt;
}

}  // namespace

bool settle_by_vote(Ledger& ledger, const std::vector<Result>& states) {
  const auto state = majority_of(states);
  if (!state || state->status != CUDA_SUCCESS) return false;
  const std::vector<ReplicaPtr> replicas = ledger.group.all();
  const auto gave = [&](std::size_t i, const Unverified& item, const std::optional<Result>& result) {
    return item.reading->agreed() || item.reading->result_of(*replicas[i]) == result;
  };

  std::vector<Settled> answers;
  std::vector<bool> wrong(replicas.size());
  bool by_majority = true;
  for (const Unverified& item : ledger.unverified) {
    std::size_t sound = std::find(states.begin(), states.end(), *state) - states.begin();
    for (std::size_t i = 0; i < replicas.size(); ++i) {
      if (states[i] == *state && gave(i, item, item.reading->majority())) sound = i;
    }
    const auto settled = settle(ledger, item, replicas[sound]);
    if (!settled) return false;
    answers.push_back(*settled);
    by_majority &= item.reading->agreed() || item.reading->majority();
    for (std::size_t i = 0; i < replicas.size(); ++i) wrong[i] = wrong[i] || !gave(i, item, settled->result);
  }

  const ReplicaPtr source = replicas[std::find(states.begin(), states.end(), *state) - states.begin()];
  std::vector<ReplicaPtr> blamed;
  for (std::size_t i = 0; i < replicas.size(); ++i) {
    if (wrong[i] || states[i] != *state) blamed.push_back(replicas[i]);
    if (states[i] != *state && !ledger.hidden_state.empty()) {
      ledger.group.retire(replicas[i],
                          "it was wrong, and " + ledger.hidden_state + " cannot be copied to it");
    }
  }
  ledger.commit(ledger.history.end(), ledger.follow(source, ledger.history.end()));
  for (const Settled& answer : answers) {
    answer.reading->deliver(answer.result, *ledger.unverified.front().caller);
    ledger.unverified.pop_front();
  }
  if (blamed.empty()) return true;
  ++(by_majority ? ledger.report.repairs : ledger.report.replays);
  ledger.blame(blamed, by_majority ? "by the majority" : "by reading it again");
  return true;
}

}  // namespace dscuda::client
