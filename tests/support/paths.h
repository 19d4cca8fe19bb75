// Where tests find files. Nothing refers to the source tree, so a bundle of the tests runs anywhere.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace dscuda::test {

std::filesystem::path test_dir();  // Of the running executable.
std::filesystem::path bin_path(std::string_view name);
std::filesystem::path lib_path(std::string_view name);
std::filesystem::path data_path(std::string_view name);

std::string read_file(const std::filesystem::path& path);  // Empty if there is none.
void write_file(const std::filesystem::path& path, std::string_view content);

class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace dscuda::test
