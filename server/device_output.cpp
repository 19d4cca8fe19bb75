#include "server/device_output.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <system_error>

namespace dscuda::server {

DeviceOutput::DeviceOutput(std::FILE* stream)
    : stream_(stream),
      original_(fcntl(fileno(stream), F_DUPFD_CLOEXEC, 0)),
      file_(memfd_create("device-output", MFD_CLOEXEC)) {
  std::fflush(stream);
  if (!original_ || !file_ || dup2(file_.get(), fileno(stream)) < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot capture the output of device code");
  }
}

DeviceOutput::~DeviceOutput() {
  std::fflush(stream_);
  dup2(original_.get(), fileno(stream_));
}

std::vector<std::byte> DeviceOutput::take(std::size_t limit) {
  std::fflush(stream_);
  const off_t written = lseek(file_.get(), 0, SEEK_CUR);
  if (written <= taken_) return {};
  std::vector<std::byte> text(std::min<std::size_t>(written - taken_, limit));
  text.resize(std::max<ssize_t>(pread(file_.get(), text.data(), text.size(), taken_), 0));
  taken_ += static_cast<off_t>(text.size());
  // Truncating would race with a writer on another thread. A hole frees the memory just as well.
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, taken_);
  return text;
}

void DeviceOutput::discard() {
  while (!take(kMiB).empty()) {
  }
}

}  // namespace dscuda::server
