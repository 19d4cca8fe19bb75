// Reads the lists of all sockets in /proc/net, for where sock_diag is missing. Any socket of the machine that
// closes can hide the wanted one, so a list that is not exact is read several times.
#pragma once

#include "common/transport/local_sockets.h"

namespace dscuda::proc_net {

SocketList ipv4_udp_sockets(std::uint16_t port);

std::optional<LocalSocket> find_tcp(const Address& bound, const Address& peer);

}  // namespace dscuda::proc_net
