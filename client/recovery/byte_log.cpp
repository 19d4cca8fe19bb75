#include "client/recovery/byte_log.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "common/base/cuda_error.h"

namespace dscuda::client {
namespace {

constexpr std::size_t kBlockBytes = 256 * kKiB;

[[noreturn]] void throw_disk_error(const char* action, const std::string& folder) {
  throw CudaError(CUDA_ERROR_OPERATING_SYSTEM,
                  fmt::format("cannot {} the call history in {} ({}). Free some space there, set "
                              "DSCUDA_HISTORY_DIR to another folder, or raise DSCUDA_HISTORY_MEMORY",
                              action, folder, std::strerror(errno)));
}

}  // namespace

ByteLog::Ref ByteLog::append(Bytes bytes) {
  if (bytes.empty()) return {};
  const std::size_t padded = round_up(bytes.size(), 8);
  if (in_memory_ + padded > memory_limit_) return spill(bytes);
  if (blocks_.empty() || blocks_.back().capacity() - blocks_.back().size() < padded) {
    blocks_.emplace_back().reserve(std::max(padded, kBlockBytes));
  }
  std::vector<std::byte>& block = blocks_.back();
  const std::size_t start = block.size();
  block.insert(block.end(), bytes.begin(), bytes.end());
  block.resize(start + padded);
  in_memory_ += padded;
  return {.memory = &block[start], .size = bytes.size()};
}

ByteLog::Ref ByteLog::spill(Bytes bytes) {
  if (!file_) {
    std::string path = folder_ + "/dscuda-history-XXXXXX";
    file_.reset(mkostemp(path.data(), O_CLOEXEC));
    if (!file_) throw_disk_error("create a file for", folder_);
    unlink(path.c_str());
  }
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t written =
        pwrite(file_.get(), bytes.data() + done, bytes.size() - done, static_cast<off_t>(in_file_ + done));
    if (written < 0 && errno != EINTR) throw_disk_error("write", folder_);
    done += std::max<ssize_t>(written, 0);
  }
  const Ref ref{.offset = in_file_, .size = bytes.size()};
  in_file_ += round_up(bytes.size(), 8);
  return ref;
}

ByteLog::View ByteLog::read(const Ref& ref) const {
  if (ref.memory || ref.size == 0) return {{ref.memory, ref.size}};
  const std::size_t lead = ref.offset % sysconf(_SC_PAGESIZE);
  const std::size_t length = lead + ref.size;
  void* start =
      mmap(nullptr, length, PROT_READ, MAP_SHARED, file_.get(), static_cast<off_t>(ref.offset - lead));
  if (start == MAP_FAILED) throw_disk_error("read", folder_);
  return {{static_cast<const std::byte*>(start) + lead, ref.size},
          std::shared_ptr<void>(start, [length](void* memory) { munmap(memory, length); })};
}

void ByteLog::clear() {
  blocks_.clear();
  file_.reset();
  in_memory_ = in_file_ = 0;
}

}  // namespace dscuda::client
