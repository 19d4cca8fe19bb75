// How long a server may be out of reach before it counts as lost. Waiting longer rides out a worse network,
// and delays both a failover and the freeing of a GPU whose client has gone.
#pragma once

#include <chrono>

namespace dscuda::client {

// DSCUDA_PATIENCE. Throws an Error that says what is wrong with it.
std::chrono::seconds patience_from_environment();

}  // namespace dscuda::client
