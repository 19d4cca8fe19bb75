// Fuzz targets: each gives any bytes to one family of parsers. scripts/fuzz runs them under libFuzzer, and
// the suite feeds them their seeds.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/bytes.h"

namespace dscuda::fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  std::string_view name;
  // Whether the input was accepted. It catches only what the parsers' callers do, so any exception that
  // leaves it is a finding.
  bool (*feed)(Bytes input);
  Seeds (*seeds)();  // All are accepted.
};

std::vector<Target> image_targets();
std::vector<Target> message_targets();
std::vector<Target> text_targets();
Target command_target();
Target request_target();

inline std::vector<Target> all_targets() {
  std::vector<Target> all{command_target(), request_target()};
  for (const auto& family : {image_targets(), message_targets(), text_targets()})
    all.insert(all.end(), family.begin(), family.end());
  return all;
}

inline void ensure(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(std::string("broken promise: ") + promise);
}

template <class Refusal, class Read>
bool accepts(const Read& read) {
  try {
    read();
    return true;
  } catch (const Refusal&) {
    return false;
  }
}

inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline Bytes bytes_in(std::string_view text) { return std::as_bytes(std::span(text)); }

}  // namespace dscuda::fuzz
