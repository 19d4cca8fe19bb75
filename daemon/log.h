// The daemon's log, on its standard error, which its servers share. Text from a peer must go through
// `printable` first.
#pragma once

#include <string_view>

namespace dscuda::daemon {

void log_info(std::string_view text);
void log_warning(std::string_view text);
void log_error(std::string_view text);

// For what strangers can cause: at most one line a second, so that they cannot fill the disk.
void log_refusal(std::string_view text);

}  // namespace dscuda::daemon
