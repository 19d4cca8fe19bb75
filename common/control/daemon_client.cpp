#include "common/control/daemon_client.h"

#include <fmt/core.h>
#include <kj/debug.h>

#include <cstring>
#include <zmq.hpp>

#include "common/base/error.h"
#include "common/control/history_page.h"
#include "common/control/message.h"
#include "common/control/probe.h"
#include "common/servers/text_file.h"
#include "common/transport/connection.h"
#include "common/transport/local_sockets.h"

namespace dscuda {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPatience{3500};  // With a silent peer. It allows for a lost SYN or two.
constexpr milliseconds kReplyWait = std::chrono::seconds(control::MAX_WAIT_SECONDS) + kPatience;

Error unreachable(const ServerName& server, std::string_view cause,
                  std::string_view advice = "Is dscudad running there? Try: dscudactl doctor") {
  return {ErrorKind::disconnected, fmt::format("cannot reach {} ({}). {}", server.text(), cause, advice)};
}

Error unusable(const ServerName& server, std::string_view cause, ErrorKind kind = ErrorKind::failed) {
  return {kind, fmt::format("cannot use {}: {}", server.text(), cause)};
}

std::pair<Address, Connection> connect_to(const ServerName& server) {
  std::vector<Address> addresses;
  try {
    addresses = Address::resolve(server.host, server.port, kPatience);
  } catch (const Error& error) {
    throw unreachable(server, error.what(), "Check the name in DSCUDA_SERVER");
  }
  const Clock::time_point deadline = Clock::now() + kPatience;
  std::string first_cause;
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    const auto share = (deadline - Clock::now()) / static_cast<int>(addresses.size() - i);
    try {
      return {addresses[i], Connection(addresses[i], Clock::now() + share)};
    } catch (const Error& error) {
      if (first_cause.empty()) first_cause = error.what();
    }
  }
  throw unreachable(server, first_cause);
}

Greeting probe(const ServerName& server, Connection& connection) {
  try {
    connection.set_deadline(Clock::now() + kPatience);
    connection.write(bytes_of(kProbeMagic));
    Greeting greeting{connection.read<Magic>()};
    if (greeting.magic != kGreetingMagic) {
      throw Error(ErrorKind::disconnected, fmt::format("another service answers on port {}", server.port));
    }
    connection.read(std::as_writable_bytes(std::span(&greeting, 1)).subspan(sizeof(Magic)));
    return greeting;
  } catch (const Error& error) {
    throw unreachable(server, error.what());
  }
}

// A ZeroMQ socket for one request, with the events that tell why it failed.
class RequestSocket {
 public:
  RequestSocket(const Address& address, const std::optional<Credentials>& credentials) {
    for (zmq::socket_t* socket : {&socket_, &events_}) socket->set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::reconnect_ivl, -1);
    socket_.set(zmq::sockopt::ipv6, address.family() == AF_INET6);
    socket_.set(zmq::sockopt::maxmsgsize, std::int64_t{control::MAX_REPLY_BYTES});
    const int patience = kPatience.count();
    socket_.set(zmq::sockopt::connect_timeout, patience);
    socket_.set(zmq::sockopt::handshake_ivl, patience);
    socket_.set(zmq::sockopt::heartbeat_ivl, 1000);
    socket_.set(zmq::sockopt::heartbeat_timeout, patience);
    if (credentials) {
      const Key public_key = public_key_of(credentials->secret);
      socket_.set(zmq::sockopt::curve_serverkey, zmq::buffer(credentials->node_public));
      socket_.set(zmq::sockopt::curve_publickey, zmq::buffer(public_key));
      socket_.set(zmq::sockopt::curve_secretkey, zmq::buffer(credentials->secret));
    }
    if (zmq_socket_monitor(socket_.handle(), "inproc://events", kEvents) != 0) throw zmq::error_t();
    events_.connect("inproc://events");
    socket_.connect(fmt::format("tcp://{}:{}", address.host(), address.port()));
  }

  // The monitor would block if it outlived its reader.
  ~RequestSocket() { zmq_socket_monitor(socket_.handle(), nullptr, 0); }

  std::optional<zmq::message_t> exchange(Bytes request) {
    const Clock::time_point deadline = Clock::now() + kReplyWait;
    bool sent = false;
    while (Clock::now() < deadline) {
      try {
        sent = sent || socket_.send(zmq::buffer(request.data(), request.size()), zmq::send_flags::dontwait);
        zmq::pollitem_t items[] = {{socket_.handle(), 0, ZMQ_POLLIN, 0},
                                   {events_.handle(), 0, ZMQ_POLLIN, 0}};
        zmq::poll(items, 2, kPatience);
        zmq::message_t message;
        if (socket_.recv(message, zmq::recv_flags::dontwait)) return message;
        if (!events_.recv(message, zmq::recv_flags::dontwait) || !message.more()) continue;
        std::memcpy(&last_event_, message.data(), sizeof last_event_);
        std::memcpy(&last_value_, message.data<char>() + sizeof last_event_, sizeof last_value_);
        if (last_event_ != ZMQ_EVENT_HANDSHAKE_SUCCEEDED) break;
        shook_hands_ = true;
      } catch (const zmq::error_t& error) {
        if (error.num() != EINTR) throw;
      }
    }
    return std::nullopt;
  }

  bool key_was_refused() const { return last_event_ == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH; }
  bool daemon_lacks_roster() const { return key_was_refused() && last_value_ == kZapInternalError; }
  bool handshake_broke() const { return !shook_hands_ && last_event_ != ZMQ_EVENT_CLOSED; }

 private:
  static constexpr std::uint32_t kZapInternalError = 500;
  static constexpr int kEvents = ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                                 ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL |
                                 ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_CLOSED;

  zmq::context_t context_{1, 8};
  zmq::socket_t socket_{context_, zmq::socket_type::dealer};
  zmq::socket_t events_{context_, zmq::socket_type::pair};
  std::uint16_t last_event_ = 0;
  std::uint32_t last_value_ = 0;
  bool shook_hands_ = false;
};

void expect_reply(bool answers_request) {
  if (!answers_request) throw KJ_EXCEPTION(FAILED, "the reply is of another kind");
}

ErrorKind kind_of(control::Failure::Reader failure) {
  const auto kind = failure.getKind();
  return kind <= control::Failure::Kind::UNIMPLEMENTED ? static_cast<ErrorKind>(kind) : ErrorKind::failed;
}

NodeStatus node_in(control::Reply::Reader reply) {
  expect_reply(reply.isNode());
  return read_node(reply.getNode());
}

MoveStatus move_in(control::Reply::Reader reply) {
  expect_reply(reply.isMove());
  return read_move(reply.getMove());
}

std::vector<Departure> departures_in(control::Reply::Reader reply) {
  expect_reply(reply.isDepartures());
  std::vector<Departure> departures;
  for (const auto departure : reply.getDepartures()) departures.push_back(read_departure(departure));
  return departures;
}

void expect_done(control::Reply::Reader reply) { expect_reply(reply.isDone()); }

template <class Builder>
void write_hints(const std::vector<ServerName>& hints, Builder out) {
  auto list = out.initHints(std::min<std::size_t>(hints.size(), control::MAX_HINTS));
  for (unsigned i = 0; i < list.size(); ++i) list.set(i, hints[i].text());
}

}  // namespace

DaemonClient::DaemonClient(ServerName server, const OwnerSocketName& owner_socket)
    : server_(std::move(server)), owner_socket_(owner_socket) {}

std::optional<DaemonClient> DaemonClient::as_owner(const ServerName& server) {
  const auto name = OwnerSocketName::find(server);
  return name ? std::optional(DaemonClient(server, *name)) : std::nullopt;
}

DaemonClient::DaemonClient(ServerName server, std::optional<Credentials> credentials)
    : server_(std::move(server)), credentials_(std::move(credentials)) {
  if (server_.is_auto()) {
    throw unusable(server_, "it names no daemon. Write HOST[@PORT][:GPU], as in DSCUDA_SERVER",
                   ErrorKind::unimplemented);
  }
  auto [address, connection] = connect_to(server_);
  const Greeting greeting = probe(server_, connection);
  address_ = address;

  if (greeting.protocol_version != control::PROTOCOL_VERSION) {
    const std::string release =
        printable({greeting.release.data(), strnlen(greeting.release.data(), greeting.release.size())});
    throw unusable(
        server_,
        fmt::format("its dscudad {} speaks protocol {}, and this client ({}) speaks {}. Install the "
                    "same DS-CUDA release on both",
                    release, greeting.protocol_version, DSCUDA_VERSION, control::PROTOCOL_VERSION),
        ErrorKind::unimplemented);
  }
  if (greeting.access == Access::curve) {
    if (credentials_) return;
    throw unusable(server_,
                   "it requires credentials, and none were found. Put the key your admin made with dscudactl "
                   "keygen in ~/.config/dscuda/user.key, or name it in DSCUDA_CREDENTIALS");
  }
  if (greeting.access != Access::open) {
    throw unusable(server_,
                   "its dscudad has no credentials, so it serves only the Unix user who started it. Start "
                   "your own on another port, or share it with: dscudactl keygen");
  }
  if (credentials_) {
    const auto user = loopback_peer_user(connection.fd());
    if (!user || (*user != geteuid() && *user != 0)) {
      throw unusable(server_,
                     "it offers no authentication, which is accepted only from your own daemon on loopback. "
                     "Start dscudad there with --credentials");
    }
    credentials_.reset();
  }
}

std::vector<std::byte> DaemonClient::exchange(Bytes request) const {
  try {
    if (owner_socket_) return owner_socket_->exchange(request, kPatience);
  } catch (const Error& error) {
    throw unreachable(server_, error.what(), "Is dscudad stopped? See its log");
  }
  try {
    const Clock::time_point began = Clock::now();
    RequestSocket socket(address_, credentials_);
    if (const auto reply = socket.exchange(request)) {
      return {reply->data<std::byte>(), reply->data<std::byte>() + reply->size()};
    }
    if (socket.daemon_lacks_roster())
      throw unusable(server_, "its roster is missing or damaged. See the log of dscudad there");
    if (credentials_ && socket.key_was_refused()) {
      throw unusable(server_, fmt::format("it refused the key in {}, which is revoked or not in that node's "
                                          "roster. Ask the cluster's admin",
                                          printable(credentials_->path)));
    }
    // A daemon hangs up on another cluster's key at once, and is still there afterwards. ZeroMQ's timers may
    // be a little early.
    if (credentials_ && socket.handshake_broke() && Clock::now() < began + kPatience * 9 / 10) {
      Connection again = connect_to(server_).second;
      probe(server_, again);
      throw unusable(server_,
                     fmt::format("the handshake with the key in {} failed. Is it the wrong key, from "
                                 "another cluster? Try: dscudactl doctor",
                                 printable(credentials_->path)));
    }
  } catch (const zmq::error_t& error) {
    throw unreachable(server_, error.what(), "Try: dscudactl doctor");
  }
  throw unreachable(server_, "the daemon stopped answering");
}

template <class Fill, class Read>
auto DaemonClient::call(Fill fill, Read read) const {
  capnp::MallocMessageBuilder request;
  auto root = request.initRoot<control::Request>();
  root.setVersion(control::PROTOCOL_VERSION);
  fill(root);
  try {
    ReceivedMessage message(exchange(serialize(request)));
    const auto reply = message.root<control::Reply>();
    if (reply.isFailure()) {
      throw unusable(server_, printable(view_of(reply.getFailure().getMessage()), 4 * kKiB),
                     kind_of(reply.getFailure()));
    }
    return read(reply);
  } catch (const kj::Exception&) {
    throw unusable(server_, "its reply is malformed. Try: dscudactl doctor");
  }
}

NodeStatus DaemonClient::describe() const {
  return call([](control::Request::Builder request) { request.setDescribeNode(); }, node_in);
}

NodeStatus DaemonClient::claim(const JobIdentity& job, unsigned at_most) const {
  return call(
      [&](control::Request::Builder request) {
        request.setDescribeNode();
        auto claim = request.initClaim();
        claim.setGpu(server_.gpu);
        claim.setJobId(job.id.substr(0, kKiB));
        claim.setAtMost(at_most);
      },
      node_in);
}

LaneTicket DaemonClient::admit(const JobIdentity& job) const {
  return call(
      [&](control::Request::Builder request) {
        auto admission = request.initAdmitJob();
        admission.setGpu(server_.gpu);
        admission.setJobId(job.id.substr(0, kKiB));
        admission.setProgram(job.program.substr(0, kKiB));
        admission.setHasAesGcm(has_aes_gcm());
      },
      [](control::Reply::Reader reply) {
        expect_reply(reply.isTicket());
        const auto ticket = reply.getTicket();
        return LaneTicket{key_of(ticket.getId()), key_of(ticket.getSessionKey()),
                          static_cast<Cipher>(ticket.getCipher())};
      });
}

std::vector<JobStatus> DaemonClient::jobs() const {
  return call(
      [](control::Request::Builder request) { request.setListJobs(); },
      [](control::Reply::Reader reply) {
        expect_reply(reply.isJobs());
        std::vector<JobStatus> jobs;
        for (const auto job : reply.getJobs()) {
          jobs.push_back({printable(view_of(job.getId())), printable(view_of(job.getUser())),
                          printable(view_of(job.getProgram()), 2 * kKiB), job.getGpu(), job.getServerPid(),
                          milliseconds(job.getAgeMilliseconds()), job.getSerial()});
          if (job.hasMove()) jobs.back().move = read_move(job.getMove());
        }
        return jobs;
      });
}

MoveStatus DaemonClient::move_job(std::uint64_t serial, const std::string& target,
                                  const std::vector<ServerName>& hints, unsigned patience_seconds) const {
  return call(
      [&](control::Request::Builder request) {
        auto move = request.initMoveJob();
        move.setSerial(serial);
        move.setPatienceSeconds(patience_seconds);
        move.initOrder().setTarget(target);
        write_hints(hints, move.getOrder());
      },
      move_in);
}

MoveStatus DaemonClient::follow_move(std::uint64_t id) const {
  return call([&](control::Request::Builder request) { request.setFollowMove(id); }, move_in);
}

MoveStatus DaemonClient::cancel_move(std::uint64_t id) const {
  return call([&](control::Request::Builder request) { request.setCancelMove(id); }, move_in);
}

void DaemonClient::end_job(const std::vector<std::uint64_t>& serials) const {
  call(
      [&](control::Request::Builder request) {
        request.setEndJob(kj::arrayPtr(serials.data(), serials.size()));
      },
      expect_done);
}

history::Page DaemonClient::read_history(unsigned gpu, history::Time from, history::Time to) const {
  return call(
      [&](control::Request::Builder request) {
        auto out = request.initReadHistory();
        out.setGpu(gpu);
        out.setFrom(from);
        out.setTo(to);
      },
      [](control::Reply::Reader reply) {
        expect_reply(reply.isHistory());
        return read_page(reply.getHistory());
      });
}

std::vector<Departure> DaemonClient::drain(const std::vector<ServerName>& hints,
                                           std::optional<unsigned> force_seconds) const {
  return call(
      [&](control::Request::Builder request) {
        auto drain = request.initDrain();
        write_hints(hints, drain);
        drain.setForce(force_seconds.has_value());
        drain.setForceSeconds(force_seconds.value_or(0));
      },
      departures_in);
}

std::vector<Departure> DaemonClient::follow_drain() const {
  return call([](control::Request::Builder request) { request.setFollowDrain(); }, departures_in);
}

void DaemonClient::resume() const {
  call([](control::Request::Builder request) { request.setResume(); }, expect_done);
}

Lane DaemonClient::open_lane(const LaneTicket& ticket, unsigned index) const {
  try {
    return connect_lane(address_, ticket, index);
  } catch (const Error& error) {
    throw unreachable(server_, error.what(), "See the log of dscudad there");
  }
}

}  // namespace dscuda
