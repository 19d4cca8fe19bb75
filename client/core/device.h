// Something that runs commands: one server, or a layer over other Devices.
#pragma once

#include <cuda.h>

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/cuda_error.h"
#include "common/protocol/message.h"
#include "common/schema/command.capnp.h"

namespace dscuda::client {

using Command = protocol::Outgoing<wire::Command>;

// The outcome of one command. The device owns the fields until `done` is set.
struct Completion {
  MutableBytes destination;  // Where the answer goes. If this is empty, it goes to `answer`.

  // Runs on success, before any later reply is looked at, on whichever thread is receiving.
  std::function<void(Bytes answer)> on_answer;

  // Runs after that, whatever the outcome, unless the device was lost.
  std::function<void()> on_reply;

  std::vector<std::byte> answer;
  std::size_t answered_bytes = 0;
  CUresult status = CUDA_SUCCESS;
  std::string message;
  std::atomic<bool> done = false;
};

inline void fail(Completion& completion, const CudaError& error) {
  completion.status = error.status();
  completion.message = error.what();
  completion.done = true;
}

// Thread-safe. Commands run in the order that they were submitted. `data` is free again on return,
// so a call may block while the device is behind. A device that is lost fails every completion.
class Device {
 public:
  virtual ~Device() = default;

  // The command leaves soon, with others if there are any. `completion` may be null.
  virtual void submit(Command& command, Bytes data, std::shared_ptr<Completion> completion) = 0;
  virtual void wait(Completion& completion) = 0;

  // Makes them leave now, for a caller who is about to wait on several devices.
  virtual void flush() = 0;

  // `submit` and `wait`, as one round trip.
  virtual void call(Command& command, Bytes data, const std::shared_ptr<Completion>& completion) = 0;

  // Why the device can no longer be used, if so.
  virtual std::optional<CudaError> loss() const = 0;

  // Ends the job there, whatever it is doing.
  virtual void close() = 0;
};

}  // namespace dscuda::client
