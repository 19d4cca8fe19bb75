// Checks on messages and on Errors.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "common/base/error.h"

namespace dscuda::test {

inline testing::AssertionResult contains(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in: " << text;
}

inline testing::AssertionResult fails(const std::function<void()>& action, ErrorKind kind,
                                      std::string_view part) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() == kind) return contains(error.what(), part);
    return testing::AssertionFailure()
           << "an Error of kind " << static_cast<int>(error.kind()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "no Error was thrown";
}

}  // namespace dscuda::test
