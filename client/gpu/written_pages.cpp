#include "client/gpu/written_pages.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <string>

#include "common/mirror/page_change.h"

namespace dscuda::client {
namespace {

using mirror::kPageBytes;

constexpr std::size_t kMinWatchedBytes = 64 * kKiB;  // Comparing less is as quick as asking.

// Linux's interface, which the headers of older systems lack: see its admin-guide/mm/pagemap.
struct ScanRequest {
  std::uint64_t size, flags, start, end, walk_end, runs, run_capacity, max_pages;
  std::uint64_t category_inverted, category_mask, category_anyof_mask, return_mask;
};
struct ScannedRun {
  std::uint64_t start, end, categories;
};
constexpr unsigned long kPageMapScan = _IOWR('f', 16, ScanRequest);
constexpr std::uint64_t kScanProtects = 1 << 0;
constexpr std::uint64_t kScanFailsUnlessEnrolled = 1 << 1;
constexpr std::uint64_t kPageIsWritten = 1 << 1;
constexpr std::uint64_t kFeatureProtectUnpopulated = 1 << 13;
constexpr std::uint64_t kFeatureAsynchronous = 1 << 15;
constexpr int kUserModeOnly = 1;  // Needs no privilege. Asynchronous protection still sees the kernel write.

// Like `has_direct_files`, it says yes if it cannot tell.
bool has_pinned_pages() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmPin:")) return line.find_first_of("123456789") != std::string::npos;
  }
  return true;
}

// A ring's pinned buffers are not always counted above.
bool is_io_uring(DIR* folder, const char* name) {
  std::array<char, 32> target{};
  return readlinkat(dirfd(folder), name, target.data(), target.size() - 1) > 0 &&
         std::string_view(target.data()) == "anon_inode:[io_uring]";
}

bool has_direct_files() {
  DIR* folder = opendir("/proc/self/fd");
  if (!folder) return true;
  bool found = false;
  while (const dirent* entry = readdir(folder)) {
    const int flags = entry->d_name[0] == '.' ? -1 : fcntl(std::atoi(entry->d_name), F_GETFL);
    found |= flags >= 0 && ((flags & O_DIRECT) != 0 || is_io_uring(folder, entry->d_name));
  }
  closedir(folder);
  return found;
}

}  // namespace

std::uint32_t WriteWatcher::period() {
  if (const auto now = std::chrono::steady_clock::now(); now >= period_end_) {
    period_end_ = now + period_length_;
    if (!has_pinned_pages() && !has_direct_files()) ++period_;
  }
  return period_;
}

bool WriteWatcher::enroll(Bytes memory) {
  if (!std::exchange(opened_, true)) {
    faults_.reset(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | kUserModeOnly)));
    uffdio_api api{.api = UFFD_API, .features = kFeatureProtectUnpopulated | kFeatureAsynchronous};
    if (faults_ && ioctl(faults_.get(), UFFDIO_API, &api) == 0)
      page_map_.reset(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  }
  uffdio_register request{.range = {reinterpret_cast<std::uintptr_t>(memory.data()), memory.size()},
                          .mode = UFFDIO_REGISTER_MODE_WP};
  return page_map_ && ioctl(faults_.get(), UFFDIO_REGISTER, &request) == 0;
}

bool WriteWatcher::find_written(Bytes memory, bool protect_again, const Visit& visit) const {
  const auto start = reinterpret_cast<std::uintptr_t>(memory.data());
  std::array<ScannedRun, 256> runs;
  ScanRequest request{.size = sizeof request,
                      .flags = kScanFailsUnlessEnrolled | (protect_again ? kScanProtects : 0),
                      .start = start,
                      .end = start + memory.size(),
                      .runs = reinterpret_cast<std::uintptr_t>(runs.data()),
                      .run_capacity = runs.size(),
                      .category_mask = kPageIsWritten,
                      .return_mask = kPageIsWritten};
  for (; request.start < request.end; request.start = request.walk_end) {
    const int count = ioctl(page_map_.get(), kPageMapScan, &request);
    if (count < 0 || request.walk_end <= request.start) return false;
    for (const ScannedRun& run : std::span(runs).first(count)) visit(run.start - start, run.end - run.start);
  }
  return true;
}

std::uint32_t WrittenPages::visit_since(std::uint32_t since, std::size_t bytes,
                                        const std::function<void(std::size_t offset)>& visit) {
  const bool known = bytes >= kMinWatchedBytes && update(round_up(bytes, kPageBytes));
  for (std::size_t page = 0; page * kPageBytes < bytes; ++page) {
    if (!known || last_written_in_[page] >= since) visit(page * kPageBytes);
  }
  return known ? protected_in_ : 0;
}

bool WrittenPages::update(std::size_t bytes) {
  if (!refused_ && last_written_in_.empty()) {
    refused_ = !watcher_->enroll(memory_);
    if (!refused_) last_written_in_.resize(memory_.size() / kPageBytes);
  }
  if (refused_) return false;
  const bool renew = ++looks_ >= looks_per_renewal_ && watcher_->period() != protected_in_;
  if (renew) {
    protected_in_ = watcher_->period();
    looks_ = 0;
  }
  refused_ =
      !watcher_->find_written(memory_.first(bytes), renew, [&](std::size_t offset, std::size_t length) {
        std::fill_n(&last_written_in_[offset / kPageBytes], length / kPageBytes, protected_in_);
      });
  return !refused_;
}

}  // namespace dscuda::client
