#include "client/remote/patience.h"

#include <fmt/core.h>

#include <charconv>
#include <cstdlib>

#include "common/servers/text_file.h"
#include "common/transport/lane_handshake.h"

namespace dscuda::client {

std::chrono::seconds patience_from_environment() {
  constexpr std::chrono::seconds kDefault{4};  // With the pulse's period, under five.
  const char* variable = std::getenv("DSCUDA_PATIENCE");
  const std::string_view text = variable ? variable : "";
  if (text.empty()) return kDefault;
  unsigned seconds = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seconds);
  if (error == std::errc{} && end == text.end() && seconds >= 1 && seconds <= kMaxPatience.count())
    return std::chrono::seconds(seconds);
  throw Error(ErrorKind::failed,
              fmt::format("DSCUDA_PATIENCE is '{}', but must be a whole number of seconds from 1 to {}",
                          printable(text, 80), kMaxPatience.count()));
}

}  // namespace dscuda::client
