#include "client/recovery/flights.h"

namespace dscuda::client {

std::shared_ptr<Completion> Flights::launch(const std::shared_ptr<Journal::Answer>& answer) {
  auto completion = std::make_shared<Completion>();
  completion->destination = answer->caller->destination;
  completion->on_reply = [this, answer, &reply = *completion] {
    const std::shared_ptr<Completion> caller = std::exchange(answer->caller, nullptr);
    answer->result = {reply.status};
    caller->status = reply.status;
    caller->message = reply.message;
    if (reply.status == CUDA_SUCCESS) {
      answer->result.digest = digest_of(reply.destination.empty() ? Bytes(reply.answer) : reply.destination);
      caller->answer = std::move(reply.answer);
      if (caller->on_answer) caller->on_answer(caller->answer);
    }
    answer->given_at = journal_.end();
    answer->given = true;
    const std::lock_guard lock(mutex_);
    by_caller_.erase(caller.get());
    caller->done = true;
  };
  const std::lock_guard lock(mutex_);
  by_caller_[answer->caller.get()] = {completion, answer};
  return completion;
}

std::shared_ptr<Completion> Flights::of(const Completion& caller) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_caller_.find(&caller);
  return found == by_caller_.end() ? nullptr : found->second.completion;
}

void Flights::await_silence(Home& home) const {
  std::unique_lock lock(mutex_);
  const auto flights = by_caller_;
  lock.unlock();
  for (const auto& [caller, flight] : flights) home.remote.await(*flight.completion);
}

void Flights::fail_all(const CudaError& error) {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, flight] : std::exchange(by_caller_, {})) fail(*flight.answer->caller, error);
}

}  // namespace dscuda::client
