// Messages to the user of a client program, on its standard error.
#pragma once

#include <string_view>

namespace dscuda {

// A message shows when its level is at most DSCUDA_WARNLEVEL, which defaults to `warning`.
enum class NoticeLevel { error = 0, warning = 2, info = 3, trace = 4 };

// Prints "dscuda: TEXT".
void notify(NoticeLevel level, std::string_view text);

// The same, but a text that was shown before is dropped: programs call CUDA in loops.
void notify_once(NoticeLevel level, std::string_view text);

}  // namespace dscuda
