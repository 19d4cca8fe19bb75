#include "client/core/report.h"

#include <fmt/core.h>

#include <cstring>
#include <fstream>

#include "common/base/notice.h"

namespace dscuda::client {

void Report::write(const std::string& path) const {
  const std::pair<const char*, const Counter&> counters[] = {
      {"launches", launches},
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
      {"sliced_launches", sliced_launches},
      {"split_launches", split_launches},
  };
  std::string text = "{\n  \"version\": 1";
  for (const auto& [key, counter] : counters) text += fmt::format(",\n  \"{}\": {}", key, counter.load());
  std::ofstream file(path);
  file << text << "\n}\n";
  file.close();
  if (!file) {
    notify(NoticeLevel::error, fmt::format("cannot write the report to {} ({}). Check DSCUDA_REPORT", path,
                                           std::strerror(errno)));
  }
}

}  // namespace dscuda::client
