// Which pages the host may have written, so that a launch need not compare the rest with their twins.
// Linux 6.7 and later keep the record (userfaultfd's asynchronous write protection), with no signals
// and for system calls too. Wherever that cannot be had, every page counts as written.
//
// A write to a protected page costs as much as several comparisons, so protection is renewed only
// after several looks, and at most once a period. Hardware that writes to memory bypasses it: while
// the process is set up for that (RDMA, io_uring, O_DIRECT), the period does not end, and a page once
// written stays so.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/unique_fd.h"

namespace dscuda::client {

class WriteWatcher {
 public:
  using Visit = std::function<void(std::size_t offset, std::size_t bytes)>;

  explicit WriteWatcher(std::chrono::milliseconds period_length = std::chrono::milliseconds(100))
      : period_length_(period_length) {}

  // Counted from 1.
  std::uint32_t period();

  // For whole pages of private, anonymous memory. These two are false if Linux will not do it.
  bool enroll(Bytes memory);
  bool find_written(Bytes memory, bool protect_again, const Visit& visit) const;

 private:
  const std::chrono::milliseconds period_length_;
  std::chrono::steady_clock::time_point period_end_;
  std::uint32_t period_ = 1;
  bool opened_ = false;
  UniqueFd faults_;
  UniqueFd page_map_;
};

// The record of one mapping, for any number of readers.
class WrittenPages {
 public:
  WrittenPages(std::shared_ptr<WriteWatcher> watcher, Bytes memory, unsigned looks_per_renewal = 8)
      : watcher_(std::move(watcher)), memory_(memory), looks_per_renewal_(looks_per_renewal) {}

  // Visits each page among the first `bytes` that may have been written since the call that
  // returned `since`. A reader starts with zero.
  std::uint32_t visit_since(std::uint32_t since, std::size_t bytes,
                            const std::function<void(std::size_t offset)>& visit);

 private:
  bool update(std::size_t bytes);

  std::shared_ptr<WriteWatcher> watcher_;
  Bytes memory_;
  const unsigned looks_per_renewal_;
  std::uint64_t looks_ = 0;
  bool refused_ = false;
  std::uint32_t protected_in_ = 0;
  std::vector<std::uint32_t> last_written_in_;  // A period for each page. Empty until enrolled.
};

}  // namespace dscuda::client
