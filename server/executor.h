// Runs one job's commands in order, on one thread.
#pragma once

#include <optional>

#include "server/mirrors.h"
#include "server/modules.h"
#include "server/transfers.h"

namespace dscuda::server {

class Executor {
 public:
  // Does the slow preparations, so that a warm server has them behind it.
  explicit Executor(const Backend& backend);

  // Ends only by an exception: an Error of kind `disconnected` when the client has gone, and any
  // other when it broke the protocol.
  [[noreturn]] void serve(Connection& connection, ModuleCache cache);

 private:
  struct Request {
    wire::Command::Reader command;
    std::uint64_t sequence;
    CommandData& data;
    CUstream stream = nullptr;
  };

  void run_batch(Bytes batch);
  void run(Request request);

  // Gives the answer, or nothing if the reply has been seen to.
  std::optional<Answer> dispatch(const Request& request);
  void enqueue(wire::Command::Reader command, CUstream stream);
  void download(const Request& request);
  void synchronize(const Request& request);

  // Replies to work that has ended. A synchronization also reports an earlier queued failure.
  void conclude(std::uint64_t sequence, CUresult status, bool synchronizes,
                const std::function<Bytes()>& answer);
  void defer(std::string_view call, const CudaError& failure);

  const Backend& backend_;
  const Driver& cu_;
  Objects objects_;
  Memory memory_;
  Completions completions_;
  Transfers transfers_;
  Mirrors mirrors_;
  std::optional<Modules> modules_;
  Connection* connection_ = nullptr;
  std::uint64_t sequence_ = 0;
  std::optional<CudaError> deferred_;
};

}  // namespace dscuda::server
