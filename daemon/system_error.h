// Turns a failed system call into an Error.
#pragma once

#include <cerrno>
#include <cstring>
#include <string>

#include "common/base/error.h"

namespace dscuda::daemon {

// Reads "cannot ACTION (errno's text). ADVICE".
[[noreturn]] inline void throw_system_error(const std::string& action, const std::string& advice = {}) {
  const std::string cause = std::strerror(errno);
  throw Error(ErrorKind::failed,
              "cannot " + action + " (" + cause + ")" + (advice.empty() ? "" : ". " + advice));
}

}  // namespace dscuda::daemon
