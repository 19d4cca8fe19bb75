#include "daemon/ctl/table.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "common/base/bytes.h"

namespace dscuda::ctl {

std::vector<std::string> lines_of(const Table& table) {
  std::vector<std::size_t> widths(table.front().size());
  for (const auto& row : table) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::vector<std::string> lines;
  for (const auto& row : table) {
    std::string& line = lines.emplace_back();
    for (std::size_t i = 0; i + 1 < row.size(); ++i) line += fmt::format("{:{}}  ", row[i], widths[i]);
    line += row.back();
  }
  return lines;
}

void print_table(const Table& table) {
  for (const std::string& line : lines_of(table)) fmt::print("{}\n", line);
}

std::string size_text(std::uint64_t bytes) {
  for (const auto& [size, unit] :
       {std::pair<std::uint64_t, const char*>{kGiB, "GiB"}, {kMiB, "MiB"}, {kKiB, "KiB"}}) {
    if (bytes >= size)
      return fmt::format("{:.1f} {}", static_cast<double>(bytes) / static_cast<double>(size), unit);
  }
  return fmt::format("{} bytes", bytes);
}

std::string duration_text(std::int64_t seconds) {
  if (seconds < 120) return fmt::format("{} s", seconds);
  if (seconds < 7200) return fmt::format("{} min", seconds / 60);
  return fmt::format("{:.1f} h", static_cast<double>(seconds) / 3600);
}

void ProgressLine::show(const std::string& text) {
  winsize window{};
  if (text == shown_ || ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0) return;
  shown_ = text;
  std::fprintf(stderr, "\r%.*s\033[K", window.ws_col > 0 ? window.ws_col - 1 : 79, text.c_str());
}

}  // namespace dscuda::ctl
