// How a connection to a daemon's port becomes a lane. control.capnp specifies the exchange.
#pragma once

#include <bit>

#include "common/transport/address.h"
#include "common/transport/frame_cipher.h"
#include "common/transport/lane.h"
#include "common/transport/private_socket.h"

namespace dscuda {

static_assert(std::endian::native == std::endian::little, "wire structures are sent as they lie in memory");

using Magic = std::array<char, 8>;
constexpr Magic kLaneMagic{'D', 'S', 'C', 'U', 'D', 'A', '>', '\n'};

// What a job's client and its daemon share.
struct LaneTicket {
  Key id{};
  Key session_key{};
  Cipher cipher = Cipher::none;
};

struct LaneHello {
  Magic magic = kLaneMagic;
  std::uint64_t index = 0;
  Key ticket_id{};
  Key client_random{};
};
static_assert(sizeof(LaneHello) == 80);

struct LaneKeys {
  Cipher cipher = Cipher::none;
  Key to_server{};
  Key to_client{};
};

// All that follows from one hello and the daemon's challenge to it.
struct LaneSecrets {
  LaneSecrets(const LaneTicket& ticket, const LaneHello& hello, const Key& challenge);

  Key client_proof;
  Key daemon_proof;
  LaneKeys keys;
};

// The client's side. Throws an Error whose message is only the cause.
Lane connect_lane(const Address& daemon, const LaneTicket& ticket, unsigned index);

// How long each end's peer may be silent on the network before it counts as lost. A program should
// hear of a lost server soon; a server loses little by waiting.
constexpr std::chrono::seconds kServerSilenceLimit{6};
constexpr std::chrono::seconds kClientSilenceLimit{24};

enum class LaneEnd { client, server };

// Wraps a socket whose handshake is over.
Lane make_lane(std::unique_ptr<PrivateSocket> socket, const LaneKeys& keys, LaneEnd end);

}  // namespace dscuda
