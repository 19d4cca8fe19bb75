#include "tests/support/paths.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace dscuda::test {

namespace fs = std::filesystem;

fs::path test_dir() { return fs::read_symlink("/proc/self/exe").parent_path(); }
fs::path bin_path(std::string_view name) { return test_dir().parent_path() / "bin" / name; }
fs::path lib_path(std::string_view name) { return test_dir().parent_path() / "lib" / name; }
fs::path data_path(std::string_view name) { return test_dir() / "data" / name; }

std::string read_file(const fs::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

void write_file(const fs::path& path, std::string_view content) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << content).flush()) throw std::runtime_error("cannot write " + path.string());
}

TempDir::TempDir() {
  std::string pattern = fs::temp_directory_path() / "dscuda-test-XXXXXX";
  if (!mkdtemp(pattern.data())) throw std::runtime_error("cannot create " + pattern);
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace dscuda::test
