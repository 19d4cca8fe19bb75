// A command that has been kept, made ready to send again.
#pragma once

#include "client/core/device.h"

namespace dscuda::client {

inline protocol::Frame store(Command& command) {
  protocol::Frame frame;
  frame.append(command.builder());
  return frame;
}

inline std::unique_ptr<Command> revive(Bytes stored) {
  return std::make_unique<Command>(protocol::IncomingMessage(stored).root<wire::Command>());
}

}  // namespace dscuda::client
