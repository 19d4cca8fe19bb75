// The exchange that tells a client what it has reached. control.capnp specifies it.
#pragma once

#include "common/transport/lane_handshake.h"

namespace dscuda {

constexpr Magic kProbeMagic{'D', 'S', 'C', 'U', 'D', 'A', '?', '\n'};
constexpr Magic kGreetingMagic{'D', 'S', 'C', 'U', 'D', 'A', '!', '\n'};

enum class Access : std::uint32_t { open, curve, owner_only };

struct Greeting {
  Magic magic = kGreetingMagic;
  std::uint32_t protocol_version = 0;
  Access access = Access::open;
  std::array<char, 16> release{DSCUDA_VERSION};
};
static_assert(sizeof(Greeting) == 32);

}  // namespace dscuda
