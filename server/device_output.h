// Device code prints through the driver to this process's standard streams. They are diverted into
// memory, from where each reply takes what is new.
#pragma once

#include <cstdio>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/unique_fd.h"

namespace dscuda::server {

class DeviceOutput {
 public:
  explicit DeviceOutput(std::FILE* stream);
  DeviceOutput(const DeviceOutput&) = delete;
  ~DeviceOutput();

  std::vector<std::byte> take(std::size_t limit);
  void discard();

 private:
  std::FILE* stream_;
  UniqueFd original_;
  UniqueFd file_;
  off_t taken_ = 0;
};

}  // namespace dscuda::server
