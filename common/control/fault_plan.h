// What `dscudad --inject-faults` asks of its servers. The daemon checks the text and passes it on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace dscuda {

struct FaultPlan {
  static constexpr unsigned kMaxBits = 32;

  double transfer = 0;  // The chance for each reply that carries device contents.
  double memory = 0;    // The chance for each launch.
  std::uint64_t seed = 0;
  unsigned bits = 1;  // A fault flips from one to this many.
  std::optional<unsigned> gpu;
  bool stuck = false;

  // Reads KEY=VALUE,... Throws an Error that names `origin` and the part that is wrong.
  static FaultPlan parse(std::string_view text, std::string_view origin);

  // In the form that `parse` reads.
  std::string text() const;
};

}  // namespace dscuda
