#include "daemon/cpu_load.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <sstream>

namespace dscuda::daemon {

CpuLoad::CpuLoad(const char* path) : file_(::open(path, O_RDONLY | O_CLOEXEC)) {}

int CpuLoad::percent() {
  char text[256] = {};
  if (pread(file_.get(), text, sizeof text - 1, 0) <= 0) return -1;
  std::istringstream words(text);
  std::string label;
  std::int64_t ticks[8] = {};  // User, nice, system, idle, waiting, two of interrupts, stolen.
  words >> label;
  for (std::int64_t& count : ticks) words >> count;
  if (!words || label != "cpu") return -1;

  const bool is_first = total_ == 0;
  const std::int64_t total = std::accumulate(std::begin(ticks), std::end(ticks), -total_);
  const std::int64_t idle = ticks[3] + ticks[4] - idle_;
  total_ += total;
  idle_ += idle;
  return is_first || total <= 0 ? -1 : std::clamp<int>(100 * (total - idle) / total, 0, 100);
}

}  // namespace dscuda::daemon
