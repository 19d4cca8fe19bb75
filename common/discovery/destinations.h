// Where a client asks for nodes: DSCUDA_DISCOVERY, and the known hosts of the configuration folder.
#pragma once

#include <map>

#include "common/discovery/datagram.h"

namespace dscuda::discovery {

constexpr std::size_t kMaxNamedHosts = 1024;  // In each of the two.

// A host that someone named is expected to answer, and is given longer than a subnet is.
enum class Destination { subnet, named };

// Every address on loopback becomes its broadcast address. Throws an Error for a bad setting, and warns
// of hosts that it leaves out. Names get a second between them to resolve.
std::map<Endpoint, Destination> configured_destinations(bool beyond_loopback);

}  // namespace dscuda::discovery
