// Recognizes NVIDIA's driver and runtime under the file names they go by.
#pragma once

#include <string_view>

namespace dscuda::loader {

inline constexpr int kServedMajorVersion = 13;

enum class Library { other, driver, runtime };

struct LibraryName {
  Library library = Library::other;
  int major_version = 0;  // Zero where the name has none.

  bool operator==(const LibraryName&) const = default;
};

// Accepts a folder before the name, and the tag that wheel builders add: libcudart-1f3a9c0d.so.13.0.96.
LibraryName parse_library_name(std::string_view path);

}  // namespace dscuda::loader
