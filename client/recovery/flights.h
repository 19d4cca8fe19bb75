// Readings that a server has been sent and has not answered. Each has a completion of its own between the
// server and the caller, so that the loss of that server does not reach the caller.
#pragma once

#include <unordered_map>

#include "client/recovery/journal.h"
#include "client/recovery/placement.h"

namespace dscuda::client {

// Thread-safe.
class Flights {
 public:
  explicit Flights(const Journal& journal) : journal_(journal) {}

  // The completion to give the server. Its reply goes to `answer` and to the caller there.
  std::shared_ptr<Completion> launch(const std::shared_ptr<Journal::Answer>& answer);

  // Null once the caller has its answer.
  std::shared_ptr<Completion> of(const Completion& caller) const;

  // For a server that has been lost or closed: returns when no reply of its can arrive any more.
  void await_silence(Home& home) const;

  // After that, if no other server will answer them.
  void fail_all(const CudaError& error);

 private:
  struct Flight {
    std::shared_ptr<Completion> completion;
    std::shared_ptr<Journal::Answer> answer;
  };

  const Journal& journal_;
  mutable std::mutex mutex_;
  std::unordered_map<const Completion*, Flight> by_caller_;
};

}  // namespace dscuda::client
