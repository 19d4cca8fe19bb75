// The layout shared by credentials and rosters: a line with the format and its version, lines of
// words, and a line "end". The last tells a whole file from one that is still being copied.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dscuda {

struct KeyFileLine {
  unsigned number;
  std::vector<std::string> words;  // At least one.
};

std::vector<KeyFileLine> read_key_file(const std::string& path, std::string_view format);

// Replaces the file in one step, with mode 0600.
void write_key_file(const std::string& path, std::string_view format, std::string_view body);

[[noreturn]] void reject_key_file(const std::string& path, std::string_view cause);

}  // namespace dscuda
