// Which Unix user is at the other end of a loopback TCP connection, as the kernel knows it.
#pragma once

#include <sys/types.h>

#include <optional>

namespace dscuda {

// Nothing when the peer is not on loopback or has closed its socket: the kernel reports closed
// sockets as root's.
std::optional<uid_t> loopback_peer_user(int socket);

namespace detail {

// The slower way, which the above takes on kernels without sock_diag.
std::optional<uid_t> peer_user_from_proc(int socket);

}  // namespace detail
}  // namespace dscuda
