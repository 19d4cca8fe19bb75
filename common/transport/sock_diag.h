// Asks the kernel about one port over netlink, so that the machine's other sockets cannot upset the answer.
// Kernels and sandboxes without sock_diag answer nothing.
#pragma once

#include "common/transport/local_sockets.h"

namespace dscuda::sock_diag {

std::optional<SocketList> ipv4_udp_sockets(std::uint16_t port);

// A missing socket and a missing kernel module give the same error.
std::optional<LocalSocket> find_tcp(const Address& bound, const Address& peer);

}  // namespace dscuda::sock_diag
