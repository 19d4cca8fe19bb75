#include "daemon/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <charconv>
#include <iostream>
#include <map>

#include "common/base/error.h"
#include "common/history/store.h"
#include "common/servers/number.h"
#include "common/servers/text_file.h"

namespace dscuda::daemon {
namespace {

namespace po = boost::program_options;

constexpr std::size_t kMaxConfigBytes = 64 * kKiB;

struct Flag {
  const char* names;
  const char* value_name;  // Null for a switch.
  const char* help;
};

constexpr Flag kSettings[] = {
    {"port", "PORT", "TCP port (65432); 0 picks a free one"},
    {"discovery-port", "PORT", "UDP port on which to answer discovery (65431); 0 is off"},
    {"listen", "ADDRESS", "address to listen on (loopback; with credentials, all)"},
    {"credentials", "DIR", "directory with node.key and roster, from dscudactl keygen"},
    {"no-lane-encryption", nullptr, "authenticate, but send jobs' data in the clear"},
    {"server-user", "NAME", "account for servers when root has credentials (nobody)"},
    {"confinement", "MODE", "of servers from your machine: off, processes, auto or on (auto)"},
    {"state-dir", "DIR", "for the module cache and the history (~/.local/state/dscuda)"},
    {"module-cache-size", "SIZE", "module cache for each user, such as 512M (1G)"},
    {"max-jobs", "N", "servers in use at once (64)"},
    {"max-jobs-per-user", "N", "servers that one user may have in use at once (no limit)"},
    {"dedicated", nullptr, "these GPUs have no donor: no pacing, and jobs prefer them"},
    {"fps", "F", "the donor's frame rate, until it shows its own (60)"},
    {"policy", "NAME", "v1 keeps that rate, v2 seeks the best sum, v3 a floor (v1)"},
    {"min-fps", "N", "the floor of v3, which this implies (half of --fps)"},
    {"pacing", "NAME", "locked to the donor's frames, or plain (locked)"},
    {"guest-memory", "SIZE", "the most of a GPU's memory that all its guests may hold"},
    {"guest-memory-per-user", "SIZE", "the most of a GPU's memory that one user's jobs may hold"},
    {"move-after", "SECONDS", "move a job that the donor pauses this long (30); 0 is never"},
    {"max-slice-blocks", "N", "run kernels in slices of at most N blocks"},
    {"drain-timeout", "SECONDS", "how long SIGTERM waits for jobs to move away (60)"},
    {"emulate", "N", "serve N CPU devices in place of GPUs"},
    {"emulate-donor", "FPS:MS", "give those a donor who draws FPS frames of MS milliseconds"},
    {"inject-faults", "PLAN", "corrupt results, for tests: transfer=P,memory=P,seed=S"},
    {"history-days", "N", "how long to keep the history (30); 0 records none"},
    {"history-size", "SIZE", "the most that the history takes on disk (64M)"},
    {"share-input", nullptr, "let admins see when keyboard or mouse were in use"},
    {"metrics-port", "PORT", "serve Prometheus metrics on this port (off); 0 picks a free one"},
    {"metrics-listen", "ADDRESS", "address for the metrics, which need no key (loopback)"},
    {"log-format", "FORMAT", "text, or json for one object a line (text)"},
    {"background,d", nullptr, "go to the background once ready"},
    {"log-file,l", "FILE", "append the log to FILE"},
};

constexpr std::string_view kExamples = R"(
Examples:
  dscudad                                   serve this machine's GPUs to yourself
  dscudad --emulate 2                       the same without a GPU
  dscudad --credentials DIR -d -l FILE      serve a cluster, in the background
)";

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

constexpr int kMaxFps = 1000;
constexpr int kMaxFrameMs = 10'000;

// One value as the user wrote it.
struct Setting {
  std::string text;
  std::string origin;

  [[noreturn]] void reject(std::string_view wanted) const {
    throw Error(ErrorKind::failed,
                fmt::format("{} must be {}, not '{}'", origin, wanted, printable(text, 64)));
  }

  unsigned number(unsigned least, unsigned most) const {
    const auto value = number_in(text, least, most);
    if (!value) reject(fmt::format("a number from {} to {}", least, most));
    return *value;
  }

  double frame_rate() const {
    const auto value = number_in<double>(text, 1, kMaxFps);
    if (!value) reject(fmt::format("a frame rate from 1 to {}", kMaxFps));
    return *value;
  }

  sharing::EmulatedDonor donor() const {
    const std::size_t colon = text.find(':');
    const auto fps = number_in<double>(text.substr(0, colon), 1, kMaxFps);
    const auto frame_ms = number_in<double>(text.substr(colon + 1), 0, kMaxFrameMs);
    if (colon == std::string::npos || !fps || !frame_ms)
      reject(
          fmt::format("FPS:MS, such as 60:8, with FPS from 1 to {} and MS up to {}", kMaxFps, kMaxFrameMs));
    return {*fps, *frame_ms};
  }

  template <class Value>
  Value choice(const std::map<std::string, Value>& choices, std::string_view wanted) const {
    const auto found = choices.find(lower_case(text));
    if (found == choices.end()) reject(wanted);
    return found->second;
  }

  std::uint64_t size() const {
    static const std::map<std::string, int> kShifts{{"", 0},     {"k", 10},   {"kib", 10},
                                                    {"m", 20},   {"mib", 20}, {"g", 30},
                                                    {"gib", 30}, {"t", 40},   {"tib", 40}};
    std::uint64_t value = 0;
    const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
    const auto unit = kShifts.find(lower_case(trim(parsed.ptr)));
    if (parsed.ec != std::errc() || unit == kShifts.end() || value > (UINT64_MAX >> unit->second)) {
      reject("a size such as 512M or 2G");
    }
    return value << unit->second;
  }

  std::uint64_t gpu_memory() const {
    if (size() < 2 * kMiB) reject("a size of 2M or more, such as 512M or 2G");
    return size();
  }

  bool truth() const {
    const std::string word = lower_case(text);
    if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
    if (word == "false" || word == "no" || word == "off" || word == "0") return false;
    reject("true or false");
  }

  const std::string& name() const {
    if (text.empty() || text.find('\0') != std::string::npos) reject("a name");
    return text;
  }
};

using Settings = std::map<std::string, Setting>;

bool is_setting(std::string_view name) {
  return std::any_of(std::begin(kSettings), std::end(kSettings), [&](const Flag& flag) {
    const std::string_view names = flag.names;
    return names.substr(0, names.find(',')) == name;
  });
}

Settings read_config(const std::string& path) {
  const std::string text = read_text_file(path, kMaxConfigBytes);
  Settings settings;
  for (const TextLine& line : meaningful_lines(text)) {
    const std::string place = fmt::format("{}, line {}", printable(path), line.number);
    const auto fault = [&](std::string_view cause) {
      return Error(ErrorKind::failed, fmt::format("{}: {}", place, cause));
    };
    const std::size_t equals = line.text.find('=');
    if (equals == std::string_view::npos) throw fault("expected NAME = VALUE");
    const std::string name = lower_case(trim(line.text.substr(0, equals)));
    std::string_view value = trim(line.text.substr(equals + 1));
    if (value.starts_with('"') || value.starts_with('\'')) {
      if (value.size() < 2 || value.back() != value.front())
        throw fault("the quote is not closed (a comment starts at a # after a space, also within quotes)");
      value = value.substr(1, value.size() - 2);
    }
    if (value.starts_with("~/")) throw fault("only a shell expands '~'. Write the whole path");

    if (settings.empty() && name != "version") throw fault("the file must start with 'version = 1'");
    if (name == "version" && value != "1") {
      throw fault(fmt::format("this release reads version 1, not '{}'", printable(value, 16)));
    }
    if (name != "version" && !is_setting(name)) {
      throw fault(fmt::format("there is no setting '{}'", printable(name, 64)));
    }
    if (!settings.emplace(name, Setting{std::string(value), fmt::format("{}: {}", place, name)}).second) {
      throw fault(fmt::format("'{}' is set twice", name));
    }
  }
  return settings;
}

po::options_description describe_flags() {
  po::options_description flags("Options", 100);
  const auto add = [&](const Flag& flag) {
    if (flag.value_name) {
      flags.add_options()(flag.names, po::value<std::string>()->value_name(flag.value_name), flag.help);
    } else {
      flags.add_options()(flag.names, flag.help);
    }
  };
  for (const Flag& flag : kSettings) add(flag);
  add({"config", "FILE", "read settings from FILE, as NAME = VALUE"});
  add({"version", nullptr, "print the release"});
  add({"help,h", nullptr, "print this help"});
  return flags;
}

Settings read_command_line(int argc, const char* const* argv, const po::options_description& flags) {
  Settings settings;
  try {
    const po::positional_options_description none;
    const int style = po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
    const auto parsed =
        po::command_line_parser(argc, argv).options(flags).positional(none).style(style).run();
    for (const po::option& option : parsed.options) {
      settings[option.string_key] = {option.value.empty() ? "true" : option.value[0],
                                     "--" + option.string_key};
    }
  } catch (const po::error& error) {
    throw Error(ErrorKind::failed, printable(error.what()));
  }
  return settings;
}

void interpret_policy(const Settings& settings, sharing::Settings& result) {
  using enum sharing::Policy;
  const auto policy = settings.find("policy");
  if (policy != settings.end()) {
    result.policy = policy->second.choice<sharing::Policy>(
        {{"v1", keep_rate}, {"v2", best_sum}, {"v3", floor}}, "v1, v2 or v3");
  }
  result.min_fps = result.fps / 2;
  const auto min_fps = settings.find("min-fps");
  if (min_fps == settings.end()) return;
  if (policy != settings.end() && result.policy != floor) policy->second.reject("v3 when --min-fps is given");
  result.policy = floor;
  result.min_fps = min_fps->second.frame_rate();
  if (result.min_fps > result.fps)
    min_fps->second.reject(fmt::format("at most --fps, which is {}", result.fps));
}

sharing::Settings interpret_sharing(const Settings& settings, const Options& options) {
  using enum sharing::Pacing;
  sharing::Settings result;
  for (const auto& [name, setting] : settings) {
    if (name == "fps") result.fps = setting.frame_rate();
    if (name == "pacing")
      result.pacing =
          setting.choice<sharing::Pacing>({{"locked", locked}, {"plain", plain}}, "locked or plain");
    if (name == "max-slice-blocks") result.max_slice_blocks = setting.number(1, INT32_MAX);
    if (name == "guest-memory") result.guest_memory = setting.gpu_memory();
    if (name == "emulate-donor") {
      result.emulated_donor = setting.donor();
      if (options.emulate == 0) throw Error(ErrorKind::failed, setting.origin + " needs --emulate");
    }
  }
  interpret_policy(settings, result);
  result.paced = !options.dedicated && (options.emulate == 0 || result.emulated_donor);
  return result;
}

sharing::Confinement interpret_confinement(const Settings& settings) {
  using enum sharing::Confinement;
  const auto setting = settings.find("confinement");
  if (setting == settings.end()) return available;
  return setting->second.choice<sharing::Confinement>(
      {{"off", off}, {"processes", processes}, {"auto", available}, {"on", required}},
      "off, processes, auto or on");
}

Options interpret(const Settings& settings) {
  Options options;
  for (const auto& [name, setting] : settings) {
    if (name == "port") options.port = setting.number(0, 65535);
    if (name == "discovery-port") options.discovery_port = setting.number(0, 65535);
    if (name == "drain-timeout") options.drain_timeout = std::chrono::seconds(setting.number(0, 86400));
    if (name == "listen") options.listen = setting.name();
    if (name == "credentials") options.credentials = setting.name();
    if (name == "no-lane-encryption") options.encrypt_lanes = !setting.truth();
    if (name == "server-user") options.server_user = setting.name();
    if (name == "state-dir") options.state_dir = setting.name();
    if (name == "module-cache-size") options.module_cache_bytes = setting.size();
    if (name == "max-jobs") options.max_jobs = setting.number(1, 1024);
    if (name == "max-jobs-per-user") options.max_jobs_per_user = setting.number(1, 1024);
    if (name == "guest-memory-per-user") options.guest_memory_per_user = setting.gpu_memory();
    if (name == "metrics-port") options.metrics_port = setting.number(0, 65535);
    if (name == "metrics-listen") {
      options.metrics_listen = setting.name();
      if (!settings.contains("metrics-port"))
        throw Error(ErrorKind::failed, setting.origin + " needs --metrics-port");
    }
    if (name == "log-format")
      options.json_log = setting.choice<bool>({{"text", false}, {"json", true}}, "text or json");
    if (name == "move-after") options.move_after = std::chrono::seconds(setting.number(0, 86400));
    if (name == "emulate") options.emulate = setting.number(1, kMaxVirtualGpus);
    if (name == "inject-faults") options.faults = FaultPlan::parse(setting.text, setting.origin);
    if (name == "dedicated") options.dedicated = setting.truth();
    if (name == "history-days") options.history_days = setting.number(0, history::kMaxDays);
    if (name == "history-size") {
      options.history_bytes = setting.size();
      if (options.history_bytes < kMiB || options.history_bytes > history::kMaxFileBytes)
        setting.reject("a size from 1M to 1G");
    }
    if (name == "share-input") options.share_input = setting.truth();
    if (name == "background") options.background = setting.truth();
    if (name == "log-file") options.log_file = setting.name();
  }
  options.sharing = interpret_sharing(settings, options);
  options.confinement = interpret_confinement(settings);
  return options;
}

}  // namespace

std::optional<Options> parse_options(int argc, const char* const* argv) {
  const po::options_description flags = describe_flags();
  Settings settings = read_command_line(argc, argv, flags);
  if (settings.contains("help")) {
    std::cout << "Usage: dscudad [OPTION]...\nServes this machine's GPUs to DS-CUDA clients.\n\n"
              << flags << kExamples;
    return std::nullopt;
  }
  if (settings.contains("version")) {
    std::cout << "dscudad " DSCUDA_VERSION "\n";
    return std::nullopt;
  }
  if (settings.contains("config")) settings.merge(read_config(settings["config"].name()));
  return interpret(settings);
}

}  // namespace dscuda::daemon
