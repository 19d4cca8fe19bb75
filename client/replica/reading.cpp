#include "client/replica/reading.h"

#include <algorithm>
#include "client/recovery/result.h"

namespace dscuda::client {

std::optional<Result> majority_of(const std::vector<Result>& results) {
  for (const Result& each : results) {
    if (2 * static_cast<std::size_t>(std::count(results.begin(), results.end(), each)) > results.size())
      return each;
  }
  return std::nullopt;
}

bool all_same(const std::vector<Result>& results) {
  return std::adjacent_find(results.begin(), results.end(), std::not_equal_to<>()) == results.end();
}

Reading::Reading(Group& group, Command& command, Wanted wanted, MutableBytes destination)
    : has_data_(!command->isSynchronize()) {
  // Changes cannot be collected twice, so a majority that outvotes the leader needs a second copy.
  const std::size_t senders = command->isCollectChanges() && group.size() >= 3 ? 2 : 1;
  for (const ReplicaPtr& each : group.all())
    send(each, command, parts_.size() < senders ? wanted : Wanted::digests, destination);
}

Reading::Reading(const ReplicaPtr& replica, Command& command, Wanted wanted, MutableBytes destination)
    : has_data_(!command->isSynchronize()) {
  send(replica, command, wanted, destination);
}

void Reading::send(const ReplicaPtr& replica, Command& command, Wanted wanted, MutableBytes destination) {
  const auto part = parts_.emplace_back(std::make_shared<Part>());
  part->replica = replica;
  part->device = replica->device;
  part->has_bytes = has_data_ && wanted != Wanted::digests;
  if (part->has_bytes) {
    if (wanted == Wanted::in_place) part->destination = destination;
    part->on_answer = [&part = *part](Bytes answer) {
      part.digest = digest_of(part.destination.empty() ? answer : part.destination);
    };
  } else if (has_data_) {
    part->destination = std::as_writable_bytes(std::span(&part->digest, 1));
  }
  command->setDigestOnly(has_data_ && !part->has_bytes);
  replica->device->submit(command, {}, part);
  command->setDigestOnly(false);
}

void Reading::wait() const {
  for (const auto& part : parts_) part->device->flush();
  for (const auto& part : parts_) part->device->wait(*part);
}

bool Reading::done() const {
  return std::all_of(parts_.begin(), parts_.end(), [](const auto& part) { return part->done.load(); });
}

std::vector<Result> Reading::results() const {
  std::vector<Result> all;
  for (const auto& part : parts_) {
    if (!part->replica->retired) all.push_back(part->result());
  }
  return all;
}

std::optional<Result> Reading::result_of(const Replica& replica) const {
  for (const auto& part : parts_) {
    if (part->replica.get() == &replica) return part->result();
  }
  return std::nullopt;
}

std::optional<Result> Reading::agreed() const {
  const std::vector<Result> all = results();
  const auto not_ready = std::count(all.begin(), all.end(), Result{CUDA_ERROR_NOT_READY});
  // Work is done when it is done everywhere.
  if (not_ready > 0 && std::cmp_equal(not_ready + std::count(all.begin(), all.end(), Result{}), all.size())) {
    return Result{CUDA_ERROR_NOT_READY};
  }
  return !all.empty() && all_same(all) ? std::optional(all.front()) : std::nullopt;
}

std::optional<Result> Reading::majority() const { return majority_of(results()); }

bool Reading::any_gave(const Result& result) const {
  const std::vector<Result> all = results();
  return std::find(all.begin(), all.end(), result) != all.end();
}

Result Reading::unchecked() const {
  for (const Result& each : results()) {
    if (each.status != CUDA_SUCCESS) return each;
  }
  return parts_.front()->result();
}

Reading::Part* Reading::source_of(const Result& result) const {
  const bool needs_bytes = has_data_ && result.status == CUDA_SUCCESS;
  for (const auto& part : parts_) {
    if (part->result() == result && (part->has_bytes || !needs_bytes)) return part.get();
  }
  return nullptr;
}

void Reading::deliver(const Result& result, Completion& caller) const {
  Part& source = *source_of(result);
  caller.status = source.status;
  caller.message = source.message;
  if (source.status == CUDA_SUCCESS) {
    if (caller.destination.empty()) {
      caller.answer = std::move(source.answer);
    } else if (source.destination.empty()) {
      require(source.answer.size() == caller.destination.size(), CUDA_ERROR_UNKNOWN);
      std::copy(source.answer.begin(), source.answer.end(), caller.destination.begin());
    }
    if (caller.on_answer) caller.on_answer(caller.answer);
  }
  caller.done = true;
}

}  // namespace dscuda::client
