#include "common/transport/lane_handshake.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstring>

#include "common/base/error.h"

namespace dscuda {
namespace {

decltype(LaneHello::route) route_of(int socket, LaneEnd end, const Key& ticket_id) {
  std::optional<Address> client = Address::local_end(socket);
  std::optional<Address> daemon = Address::remote_end(socket);
  if (end == LaneEnd::server) std::swap(client, daemon);
  const std::string text = client && daemon ? fmt::format("{}@{} {}@{}", client->host(), client->port(),
                                                          daemon->host(), daemon->port())
                                            : to_hex(random_key());
  decltype(LaneHello::route) route;
  std::memcpy(route.data(), derive_key(ticket_id, "route", {std::as_bytes(std::span(text))}).data(),
              route.size());
  return route;
}

}  // namespace

bool LaneHello::came_directly(int accepted_socket) const {
  return route == route_of(accepted_socket, LaneEnd::server, ticket_id);
}

LaneSecrets::LaneSecrets(const LaneTicket& ticket, const LaneHello& hello, const Key& challenge) {
  const auto derive = [&](std::string_view purpose) {
    return derive_key(ticket.session_key, purpose, {bytes_of(hello), challenge});
  };
  const auto derive_lasting = [&](std::string_view purpose) {
    return derive_key(ticket.session_key, purpose, {bytes_of(hello.index), hello.client_random});
  };
  client_proof = derive("client proof");
  daemon_proof = derive("daemon proof");
  direct_daemon_proof = derive("direct daemon proof");
  keys = hello.resumable() ? LaneKeys{ticket.cipher, derive_lasting("resumable to server"),
                                      derive_lasting("resumable to client")}
                           : LaneKeys{ticket.cipher, derive("to server"), derive("to client")};
}

std::optional<LaneGrant> request_lane(Connection& connection, const LaneTicket& ticket, LaneHello hello) {
  hello.route = route_of(connection.fd(), LaneEnd::client, ticket.id);
  connection.write(bytes_of(hello));
  const LaneSecrets secrets(ticket, hello, connection.read<Key>());
  connection.write(secrets.client_proof);
  const Key answer = connection.read<Key>();
  const bool direct = same_key(answer, secrets.direct_daemon_proof);
  if (!direct && !same_key(answer, secrets.daemon_proof)) return std::nullopt;
  return LaneGrant{secrets.keys, direct};
}

Lane connect_lane(const Address& daemon, const LaneTicket& ticket, unsigned index) {
  Connection connection(daemon, Clock::now() + std::chrono::seconds(4));
  const auto grant = request_lane(connection, ticket,
                                  {.index = index, .ticket_id = ticket.id, .client_random = random_key()});
  if (!grant) throw Error(ErrorKind::disconnected, "the job has ended there, or this lane was opened before");
  return make_lane(connection.release(), grant->keys, LaneEnd::client);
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
