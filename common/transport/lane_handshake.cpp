#include "common/transport/lane_handshake.h"

#include <cerrno>
#include <cstring>

#include "common/base/error.h"
#include "common/transport/connection.h"

namespace dscuda {

LaneSecrets::LaneSecrets(const LaneTicket& ticket, const LaneHello& hello, const Key& challenge) {
  const auto derive = [&](std::string_view purpose) {
    return derive_key(ticket.session_key, purpose, {bytes_of(hello), challenge});
  };
  client_proof = derive("client proof");
  daemon_proof = derive("daemon proof");
  keys = {ticket.cipher, derive("to server"), derive("to client")};
}

Lane connect_lane(const Address& daemon, const LaneTicket& ticket, unsigned index) {
  Connection connection(daemon, Clock::now() + std::chrono::seconds(4));
  const LaneHello hello{.index = index, .ticket_id = ticket.id, .client_random = random_key()};
  connection.write(bytes_of(hello));
  const LaneSecrets secrets(ticket, hello, connection.read<Key>());
  connection.write(secrets.client_proof);
  if (!same_key(connection.read<Key>(), secrets.daemon_proof)) {
    throw Error(ErrorKind::disconnected, "the job has ended there, or this lane was opened before");
  }
  return make_lane(connection.release(), secrets.keys, LaneEnd::client);
}

std::pair<Lane, Lane> make_lane_pair(bool encrypted) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    throw Error(ErrorKind::overloaded, std::string("cannot make a socket pair: ") + std::strerror(errno));
  }
  auto client = std::make_unique<PrivateSocket>(UniqueFd(ends[0]));
  auto server = std::make_unique<PrivateSocket>(UniqueFd(ends[1]));
  const Cipher best = has_aes_gcm() ? Cipher::aes256_gcm : Cipher::chacha20_poly1305;
  const LaneKeys keys{encrypted ? best : Cipher::none, random_key(), random_key()};
  return {make_lane(std::move(client), keys, LaneEnd::client),
          make_lane(std::move(server), keys, LaneEnd::server)};
}

}  // namespace dscuda
