// Writes a file so that a reader gets either its old text or the new.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace dscuda {

enum class Durability { eventual, on_return };

// On failure, errno has the cause and the old file stands.
[[nodiscard]] bool replace_file(const std::string& path, std::string_view text, mode_t mode,
                                Durability durability);

}  // namespace dscuda
