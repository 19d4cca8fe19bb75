// How a connection to a daemon's port becomes a lane, and how a lane outlives its connection. This is the
// specification. Integers are little-endian.
//
// Opening. With H(purpose) the 32-byte BLAKE2b, keyed by the ticket's session key, of the purpose's length
// (8 bytes), the purpose, the hello and the challenge:
//   client: LaneHello
//   daemon: challenge: random bytes (32)
//   client: H("client proof")
//   daemon: H("daemon proof"); H("direct daemon proof") if the hello's route is the one it sees; or 32 zeros
//           to refuse. It refuses an attempt no higher than one it has taken for that lane.
// The socket then passes to the job's server. For a peer lane, the session key's BLAKE2b for the purpose
// "peer lanes" stands in for it.
//
// Frames hold up to 4 MiB: a length (4), a tag (16, only if encrypted) and the payload. The keys are
// H("to server") and H("to client"); the nonce is the frame's number, from 0; the length is the associated
// data. Once a key has carried 4 GiB, each frame counting 32 bytes extra, it is replaced by its BLAKE2b for
// the purpose "next lane key".
//
// A lane whose hello has a patience is resumable, and differs in these ways:
// - Its keys, for the purposes "resumable to server" and "resumable to client", cover only the index and the
//   client's random bytes, the same in every attempt. Frame numbers run on from one connection to the next.
// - A frame's first four bytes are twice its length, and an odd byte between frames is a signal. 1 is a
//   farewell: when this connection ends, the lane does. 2N+1 is a receipt for N more times 128 KiB. Signals
//   are not authenticated, since a false one can do no more than cut the lane.
// - When the connection fails or goes silent, the client opens the lane again with a higher attempt. In
//   every attempt but 0, each end first sends the number of bytes of frames that it has taken so far (8).
//   The other goes on from that byte, exactly as it sent it before, and counts receipts from there.
// - The server waits for that for the patience and kMendingGrace. On the pulse lane, which neither end
//   closes in order to resume, it does not wait after a close on a direct route or that long a silence.
#pragma once

#include <bit>

#include "common/transport/address.h"
#include "common/transport/byte_stream.h"
#include "common/transport/frame_cipher.h"
#include "common/transport/lane.h"

namespace dscuda {

static_assert(std::endian::native == std::endian::little, "wire structures are sent as they lie in memory");

using Magic = std::array<char, 8>;
constexpr Magic kLaneMagic{'D', 'S', 'C', 'U', 'D', 'A', '>', '\n'};

// How long each end's peer may be silent on the network before a connection counts as lost. A program should
// hear of a lost server soon; a server loses little by waiting.
constexpr std::chrono::seconds kServerSilenceLimit{6};
constexpr std::chrono::seconds kClientSilenceLimit{24};

constexpr std::chrono::seconds kMaxPatience{3600};
constexpr std::chrono::seconds kMendingGrace{2};  // The client may notice a break later than the server.

// What a job's client and its daemon share.
struct LaneTicket {
  Key id{};
  Key session_key{};
  Cipher cipher = Cipher::none;
};

enum class LaneEnd { client, server };

struct LaneHello {
  Magic magic = kLaneMagic;
  std::uint32_t index = 0;
  std::uint32_t attempt = 0;
  Key ticket_id{};
  Key client_random{};

  // The start of the BLAKE2b, keyed by the ticket's id and for the purpose "route", of the text
  // "CLIENT@PORT DAEMON@PORT". Both ends see the same unless a proxy or a NAT lies between.
  std::array<std::byte, 12> route{};

  std::uint32_t patience_seconds = 0;

  bool resumable() const { return patience_seconds > 0; }
  std::chrono::seconds mending_limit() const {
    return std::chrono::seconds(patience_seconds) + kMendingGrace;
  }
  bool came_directly(int accepted_socket) const;
};
static_assert(sizeof(LaneHello) == 96);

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
  Key direct_daemon_proof;
  LaneKeys keys;
};

struct LaneGrant {
  LaneKeys keys;
  bool direct = false;
};

// The client's side, which fills in the route. Nothing if the daemon refuses.
std::optional<LaneGrant> request_lane(Connection& connection, const LaneTicket& ticket, LaneHello hello);

// A lane that is not resumable. Throws an Error whose message is only the cause.
Lane connect_lane(const Address& daemon, const LaneTicket& ticket, unsigned index);

// The same, from a socket whose handshake is over.
Lane make_lane(std::unique_ptr<PrivateSocket> socket, const LaneKeys& keys, LaneEnd end);

Lane make_lane(std::shared_ptr<ByteStream> stream, const LaneKeys& keys, LaneEnd end);

}  // namespace dscuda
