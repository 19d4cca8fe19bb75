// The share of the machine's processor time that is in use.
#pragma once

#include <cstdint>

#include "common/base/unique_fd.h"

namespace dscuda::daemon {

class CpuLoad {
 public:
  explicit CpuLoad(const char* path = "/proc/stat");

  int percent();  // Since the last call; -1 if unknown.

 private:
  UniqueFd file_;
  std::int64_t total_ = 0;
  std::int64_t idle_ = 0;
};

}  // namespace dscuda::daemon
