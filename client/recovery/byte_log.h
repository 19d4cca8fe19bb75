// Bytes that are appended and read back until all are dropped together. The first so many stay in
// memory, and the rest go to a file with no name, which cannot outlive the process.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/unique_fd.h"

namespace dscuda::client {

class ByteLog {
 public:
  struct Ref {
    const std::byte* memory = nullptr;  // Null if it is in the file.
    std::uint64_t offset = 0;
    std::size_t size = 0;
  };

  // Word-aligned, and valid while both this and the log's contents are.
  struct View {
    Bytes bytes;
    std::shared_ptr<void> mapping;
  };

  ByteLog(std::size_t memory_limit, std::string folder)
      : memory_limit_(memory_limit), folder_(std::move(folder)) {}

  // Throws a CudaError that names the folder if the disk will not take them. The log is then as it was.
  Ref append(Bytes bytes);
  View read(const Ref& ref) const;
  void clear();

  std::uint64_t size() const { return in_memory_ + in_file_; }

 private:
  Ref spill(Bytes bytes);

  const std::size_t memory_limit_;
  const std::string folder_;
  std::vector<std::vector<std::byte>> blocks_;  // Each stays within its capacity, so it never moves.
  std::size_t in_memory_ = 0;
  UniqueFd file_;
  std::uint64_t in_file_ = 0;
};

}  // namespace dscuda::client
