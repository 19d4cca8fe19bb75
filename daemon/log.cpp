#include "daemon/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <chrono>

namespace dscuda::daemon {
namespace {

void write(spdlog::level::level_enum level, std::string_view text) {
  static spdlog::logger logger("dscudad", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger.log(level, spdlog::string_view_t(text.data(), text.size()));
}

}  // namespace

void log_info(std::string_view text) { write(spdlog::level::info, text); }
void log_warning(std::string_view text) { write(spdlog::level::warn, text); }
void log_error(std::string_view text) { write(spdlog::level::err, text); }

void log_refusal(std::string_view text) {
  static std::chrono::steady_clock::time_point quiet_until;
  const auto now = std::chrono::steady_clock::now();
  if (now < quiet_until) return;
  quiet_until = now + std::chrono::seconds(1);
  log_warning(text);
}

}  // namespace dscuda::daemon
