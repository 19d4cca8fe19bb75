#include "daemon/server_environment.h"

#include <algorithm>
#include <filesystem>
#include <string_view>

namespace dscuda::daemon {
namespace {

namespace fs = std::filesystem;

bool lies_beside_core(const fs::path& file) {
  std::error_code error;
  const fs::path real = fs::canonical(file, error);
  return !error && fs::exists(real.parent_path() / "libdscuda_core.so", error);
}

bool is_own_library(const fs::path& library) {
  const std::string name = library.filename();
  return name.starts_with("libdscuda") ||
         (name.starts_with("libcuda") && (!library.has_parent_path() || lies_beside_core(library)));
}

bool is_own_directory(const fs::path& directory) {
  return lies_beside_core(directory / "libdscuda_core.so") || lies_beside_core(directory / "libcuda.so.1");
}

std::string without(std::string_view list, const char* separators, bool (*is_own)(const fs::path&)) {
  std::string kept;
  while (!list.empty()) {
    const std::string_view entry = list.substr(0, list.find_first_of(separators));
    list.remove_prefix(std::min(entry.size() + 1, list.size()));
    if (!entry.empty() && !is_own(entry)) kept.append(kept.empty() ? "" : ":").append(entry);
  }
  return kept;
}

}  // namespace

std::vector<std::string> server_environment(const char* const* daemon_environment) {
  std::vector<std::string> result;
  for (; *daemon_environment; ++daemon_environment) {
    const std::string_view entry = *daemon_environment;
    const std::string_view name = entry.substr(0, entry.find('=') + 1);
    const std::string_view value = entry.substr(name.size());
    std::string kept;
    if (name == "LD_PRELOAD=") {
      kept = without(value, ": ", is_own_library);
    } else if (name == "LD_AUDIT=") {
      kept = without(value, ":", is_own_library);
    } else if (name == "LD_LIBRARY_PATH=") {
      kept = without(value, ":;", is_own_directory);
    } else if (name != "DSCUDA_CREDENTIALS=") {
      result.emplace_back(entry);
    }
    if (!kept.empty()) result.push_back(std::string(name) + kept);
  }
  return result;
}

}  // namespace dscuda::daemon
