// Failures that a correct program can meet. A broken invariant is a std::logic_error instead.
#pragma once

#include <stdexcept>
#include <string>

namespace dscuda {

// What the caller should do about a failure.
enum class ErrorKind {
  failed,         // Trying again will not help.
  overloaded,     // Try again later, or elsewhere.
  disconnected,   // The peer is unreachable or gone.
  unimplemented,  // The peer, or this release, lacks the feature.
};

// The message is for a user: it names the thing, the cause and the next step.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace dscuda
