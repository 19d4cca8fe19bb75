// A fully tracked server collects changes to mirrors only when the whole device is idle, so that a replay
// or a replica collects the same. Waiting for that would keep out the commands that a running kernel may
// need, so such a wait becomes two commands.
#pragma once

#include "client/core/device.h"

namespace dscuda::client {

// False, having done nothing, unless the command is a wait that also collects.
inline bool wait_then_collect(Device& device, Command& command,
                              const std::shared_ptr<Completion>& completion) {
  if (!command->isSynchronize() || !command->getSynchronize().getCollect()) return false;
  command->getSynchronize().setCollect(false);
  const auto finished = std::make_shared<Completion>();
  device.call(command, {}, finished);
  if (finished->status != CUDA_SUCCESS) {
    fail(*completion, CudaError(finished->status, finished->message));
    return true;
  }
  Command collect;
  collect->setCollectChanges();
  device.call(collect, {}, completion);
  return true;
}

}  // namespace dscuda::client
