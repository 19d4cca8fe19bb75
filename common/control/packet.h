// One message, and perhaps a file descriptor, on the socket between a daemon and a server. The
// order that hands over a lane is followed, in its packet, by the LaneHello that the client proved.
#pragma once

#include <optional>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/unique_fd.h"

namespace dscuda {

struct Packet {
  std::vector<std::byte> bytes;
  UniqueFd attachment;
};

// Never waits. False when the other end has gone or has stopped reading.
[[nodiscard]] bool send_packet(int socket, Bytes bytes, int attachment = -1);

// Waits. Nothing when the other end has gone, or sent more than a packet may hold.
std::optional<Packet> receive_packet(int socket);

}  // namespace dscuda
