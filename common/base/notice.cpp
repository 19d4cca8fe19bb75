#include "common/base/notice.h"

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>

namespace dscuda {
namespace {

bool wanted(NoticeLevel level) {
  static const long threshold = [] {
    const char* text = std::getenv("DSCUDA_WARNLEVEL");
    char* end = nullptr;
    const long value = text ? std::strtol(text, &end, 10) : 0;
    return end != text ? value : static_cast<long>(NoticeLevel::warning);
  }();
  return level == NoticeLevel::error || static_cast<long>(level) <= threshold;
}

}  // namespace

void notify(NoticeLevel level, std::string_view text) {
  if (!wanted(level)) return;
  const std::string line = "dscuda: " + std::string(text) + "\n";
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void notify_once(NoticeLevel level, std::string_view text) {
  // Bounded and lock-free, so it also works after fork and during exit. A collision repeats a message.
  static std::array<std::atomic<std::size_t>, 1021> shown;
  const std::size_t hash = std::hash<std::string_view>{}(text);
  if (shown[hash % shown.size()].exchange(hash) != hash) notify(level, text);
}

}  // namespace dscuda
