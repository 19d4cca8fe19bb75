#include "client/core/report.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <numeric>
#include <utility>

#include "common/base/notice.h"
#include "common/base/replace_file.h"

namespace dscuda::client {
namespace {

bool save(const std::string& path, const std::string& text) {
  std::ofstream file(path);
  file << text;
  file.close();
  return file.good();
}

// Not a link or a device, which must stay what it is.
bool replace(const std::string& path, const std::string& text) {
  struct stat old {};
  return lstat(path.c_str(), &old) == 0 && S_ISREG(old.st_mode) &&
         replace_file(path, text, old.st_mode & ALLPERMS, Durability::eventual);
}

}  // namespace

void Report::note_launches(std::uint64_t name, const LaunchCounts& counts, const LaunchTimes& times) {
  const auto total = [](const LaunchCounts& of) {
    return std::accumulate(of.begin(), of.end(), std::uint64_t{0});
  };
  const std::lock_guard lock(mutex_);
  if (LaunchCounts& known = tallies_[name]; total(counts) > total(known)) known = counts;
  LaunchTimes& longest = times_[name];
  for (std::size_t i = 0; i < times.size(); ++i) {
    if (std::isfinite(times[i])) longest[i] = std::max(longest[i], times[i]);
  }
}

void Report::write(const std::string& path) const {
  const std::lock_guard writing(writing_);
  const std::pair<const char*, const Counter&> counters[] = {
      {"launches", launches},
      {"library_calls", library_calls},
      {"round_trips", round_trips},
      {"bytes_sent", bytes_sent},
      {"bytes_received", bytes_received},
      {"modules_uploaded", modules_uploaded},
      {"mismatches", mismatches},
      {"replays", replays},
      {"repairs", repairs},
      {"checkpoints", checkpoints},
      {"checkpoint_bytes", checkpoint_bytes},
      {"unverified_steps", unverified_steps},
      {"retired_replicas", retired_replicas},
      {"replaced_replicas", replaced_replicas},
      {"migrations", migrations},
      {"failovers", failovers},
      {"split_launches", split_launches},
  };
  std::string text = "{\n  \"version\": 1";
  for (const auto& [key, counter] : counters) text += fmt::format(",\n  \"{}\": {}", key, counter.load());
  for (std::size_t form = 0; form < kLaunchForms; ++form) {
    const std::lock_guard lock(mutex_);
    std::uint64_t count = 0;
    for (const auto& [name, counts] : tallies_) count += counts[form];
    text += fmt::format(",\n  \"{}\": {}", kLaunchFormKeys[form], count);
  }
  for (std::size_t form = 0; form <= kLaunchForms; ++form) {
    const std::lock_guard lock(mutex_);
    double time = 0;
    for (const auto& [name, times] : times_) time += times[form];
    text +=
        fmt::format(",\n  \"{}_ms\": {:.0f}", form < kLaunchForms ? kLaunchFormKeys[form] : "yielded", time);
  }
  if (const auto kernels = split_kernels.json()) text += ",\n  \"split_kernels\": " + *kernels;
  text += "\n}\n";
  if (!(std::exchange(written_, true) && replace(path, text)) && !save(path, text)) {
    notify(NoticeLevel::error, fmt::format("cannot write the report to {} ({}). Check DSCUDA_REPORT", path,
                                           std::strerror(errno)));
  }
}

}  // namespace dscuda::client
