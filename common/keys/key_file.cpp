#include "common/keys/key_file.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstring>

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/base/replace_file.h"
#include "common/servers/text_file.h"

namespace dscuda {
namespace {

constexpr std::string_view kVersion = "1";
constexpr std::size_t kMaxKeyFileBytes = 4 * kMiB;

std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  while (!text.empty()) {
    words.emplace_back(text.substr(0, text.find_first_of(" \t")));
    text = trim(text.substr(words.back().size()));
  }
  return words;
}

}  // namespace

std::vector<KeyFileLine> read_key_file(const std::string& path, std::string_view format) {
  const std::string text = read_text_file(path, kMaxKeyFileBytes);
  std::vector<KeyFileLine> lines;
  for (const TextLine& line : meaningful_lines(text)) lines.push_back({line.number, split_words(line.text)});
  if (lines.empty() || lines[0].words.size() != 2 || lines[0].words[0] != format) {
    reject_key_file(path, fmt::format("it does not start with '{} {}'", format, kVersion));
  }
  if (lines[0].words[1] != kVersion) {
    throw Error(ErrorKind::unimplemented,
                fmt::format("{} has format version {}, and this release reads {}. Upgrade DS-CUDA here",
                            printable(path), printable(lines[0].words[1], 16), kVersion));
  }
  if (lines.back().words != std::vector<std::string>{"end"}) reject_key_file(path, "it is cut short");
  return {lines.begin() + 1, lines.end() - 1};
}

void write_key_file(const std::string& path, std::string_view format, std::string_view body) {
  const std::string text = fmt::format("{} {}\n{}end\n", format, kVersion, body);
  if (!replace_file(path, text, 0600, Durability::on_return)) {
    const int cause = errno;
    throw Error(ErrorKind::failed,
                fmt::format("cannot write {} ({})", printable(path), std::strerror(cause)));
  }
}

void reject_key_file(const std::string& path, std::string_view cause) {
  throw Error(ErrorKind::failed,
              fmt::format("cannot use {}: {}. Copy it again from where dscudactl keygen wrote it",
                          printable(path), cause));
}

}  // namespace dscuda
