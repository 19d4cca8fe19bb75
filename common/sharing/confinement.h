// How far a daemon's servers are confined. server/confinement does it.
#pragma once

#include <cstdint>

namespace dscuda::sharing {

enum class Confinement : std::uint8_t {
  off,
  processes,  // Kept from other processes, but not from files.
  available,  // Fully, as far as the kernel can.
  required,   // Fully, or the server does not start.
};

constexpr bool guards_files(Confinement level) { return level >= Confinement::available; }

}  // namespace dscuda::sharing
