// The workloads' command lines: `--name VALUE` options in any order, and operands. Whatever is wrong
// ends the program with a message and status 2.
#pragma once

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <sstream>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace dscuda {

[[noreturn]] inline void refuse(const std::string& cause) {
  std::fprintf(stderr, "%s: %s. Try: %s --help\n", program_invocation_name, cause.c_str(),
               program_invocation_name);
  std::exit(2);
}

template <class T>
T parse_number(std::string_view name, std::string_view text, T least, T most) {
  T value{};
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  if (parsed.ec == std::errc() && parsed.ptr == text.data() + text.size() && value >= least && value <= most)
    return value;
  std::ostringstream cause;
  cause << name << " must be a " << (std::is_integral_v<T> ? "whole " : "") << "number from " << least
        << " to " << most << ", not '" << text << "'";
  refuse(cause.str());
}

struct Option {
  std::string name;
  std::string value;  // What the help calls it. Empty if the option takes none.
  std::string meaning;
  std::function<void(std::string_view)> take;
};

inline Option flag_option(const char* name, const char* meaning, bool* value) {
  return {name, "", meaning, [value](std::string_view) { *value = true; }};
}

template <class T>
Option number_option(const char* name, const char* value_name, const char* meaning, T* value, T least,
                     T most) {
  return {name, value_name, meaning,
          [=](std::string_view text) { *value = parse_number(name, text, least, most); }};
}

// Returns the operands. --help prints `usage` and the options.
inline std::vector<std::string> parse_options(int argc, char** argv, const std::string& usage,
                                              const std::vector<Option>& options) {
  std::vector<std::string> operands;
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i], name = word.substr(0, word.find('='));
    if (word == "--help" || word == "-h") {
      std::fputs(usage.c_str(), stdout);
      for (const Option& option : options)
        std::printf("  %-20s %s\n", (option.name + ' ' + option.value).c_str(), option.meaning.c_str());
      std::exit(0);
    }
    if (word.compare(0, 2, "--") != 0) {
      operands.push_back(word);
      continue;
    }
    auto option = options.begin();
    while (option != options.end() && option->name != name) ++option;
    if (option == options.end()) refuse("there is no option " + name);
    if (option->value.empty()) {
      if (name != word) refuse(name + " takes no value");
      option->take({});
    } else if (name != word) {
      option->take(std::string_view(word).substr(name.size() + 1));
    } else {
      if (++i == argc) refuse(name + " needs a value");
      option->take(argv[i]);
    }
  }
  return operands;
}

struct SizeArgument {
  const char* name;
  const char* meaning;
  int* value;  // Holds the default.
  int least;
  int most;
};

// For a program whose operands are all optional whole numbers.
inline void parse_sizes(int argc, char** argv, const std::vector<SizeArgument>& sizes,
                        const std::vector<Option>& options = {}) {
  std::string usage = std::string("usage: ") + argv[0] + (options.empty() ? "" : " [OPTION...]");
  for (const SizeArgument& size : sizes) usage += std::string(" [") + size.name + ']';
  usage += '\n';
  for (const SizeArgument& size : sizes) {
    char line[200];
    std::snprintf(line, sizeof line, "  %-*s %s (%d to %d, default %d)\n", options.empty() ? 9 : 20,
                  size.name, size.meaning, size.least, size.most, *size.value);
    usage += line;
  }
  const std::vector<std::string> operands = parse_options(argc, argv, usage, options);
  if (operands.size() > sizes.size()) {
    std::fprintf(stderr, "%s: too many arguments.\n%s", argv[0], usage.c_str());
    std::exit(2);
  }
  for (std::size_t i = 0; i < operands.size(); ++i)
    *sizes[i].value = parse_number(sizes[i].name, operands[i], sizes[i].least, sizes[i].most);
}

}  // namespace dscuda
