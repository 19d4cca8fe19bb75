#include "client/loader/library_name.h"

#include <charconv>

namespace dscuda::loader {
namespace {

constexpr std::size_t kShortestHash = 8;

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// A hash, or the mark of the fronts that CMake projects link. Any other word makes another library.
bool consume_tag(std::string_view& text) {
  if (consume(text, "-linked")) return true;
  if (!text.starts_with('-') && !text.starts_with('.')) return false;
  const std::size_t end = text.find_first_not_of("0123456789abcdef", 1);
  if (end == std::string_view::npos || end <= kShortestHash) return false;
  text.remove_prefix(end);
  return true;
}

}  // namespace

LibraryName parse_library_name(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  if (!consume(path, "libcuda")) return {};
  LibraryName name{consume(path, "rt") ? Library::runtime : Library::driver};
  while (consume_tag(path)) continue;
  if (!consume(path, ".so") || path.find_first_not_of(".0123456789") != std::string_view::npos) return {};
  if (consume(path, ".")) std::from_chars(path.data(), path.data() + path.size(), name.major_version);
  return name;
}

}  // namespace dscuda::loader
