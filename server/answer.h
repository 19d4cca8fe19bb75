// The data of a successful reply.
#pragma once

#include <vector>

#include "common/protocol/message.h"

namespace dscuda::server {

using Answer = std::vector<std::byte>;

template <class T>
Answer answer_of(const T& value) {
  return {bytes_of(value).begin(), bytes_of(value).end()};
}

inline Answer answer_of_message(capnp::MessageBuilder& message) {
  protocol::Frame frame;
  frame.append(message);
  return {frame.bytes().begin(), frame.bytes().end()};
}

}  // namespace dscuda::server
