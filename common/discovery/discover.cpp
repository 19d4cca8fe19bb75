#include "common/discovery/discover.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <list>
#include <set>
#include <utility>

#include "common/base/error.h"
#include "common/base/notice.h"
#include "common/discovery/destinations.h"
#include "common/discovery/packet.h"
#include "common/servers/text_file.h"
#include "common/transport/connection.h"
#include "common/transport/local_sockets.h"

namespace dscuda::discovery {
namespace {

using namespace std::chrono_literals;

// Nobody knows how many nodes there are, so the search ends when asking again brings nothing new.
constexpr auto kRound = 40ms;
constexpr unsigned kLeastRounds = 3;
constexpr unsigned kRoundsForTheSilent = 8;  // While a named host, or everyone, has said nothing.
constexpr unsigned kMostRounds = 20;         // While news keeps coming, or an answer is known to be due.

constexpr std::size_t kMaxNodes = 4096;
constexpr std::size_t kMaxSockets = 64;
constexpr unsigned kPacketsPerTurn = 256;

// One daemon's replies to the queries sent to one endpoint.
struct Answer {
  Endpoint daemon;
  bool is_elsewhere = false;  // It named another address, which has yet to prove reachable.
  NodeAdvert advert;
  std::set<unsigned> first_gpus;
  std::size_t gpus_missing = 0;
};

struct Target {
  Destination kind = Destination::subnet;
  std::map<NodeId, Answer> answers;
};

// Loopback comes last because a node's name is passed to other machines when a job moves.
bool is_preferred(const Endpoint& a, const Endpoint& b) {
  return std::tuple(a.is_loopback(), a.family(), a) < std::tuple(b.is_loopback(), b.family(), b);
}

class Search {
 public:
  explicit Search(const std::optional<Credentials>& credentials) {
    if (credentials) {
      seal_ = Seal::agree(public_key_of(credentials->secret), credentials->secret, credentials->node_public);
      if (!seal_) {
        throw Error(ErrorKind::failed, fmt::format("cannot use {}: a key in it is damaged. Copy it again",
                                                   printable(credentials->path)));
      }
    }
    for (const auto& [endpoint, kind] : configured_destinations(seal_.has_value())) {
      targets_[endpoint].kind = kind;
    }
  }

  std::vector<FoundNode> run() {
    if (targets_.empty()) return {};
    const SocketList local = stays_on_loopback() ? local_responders() : SocketList{.is_exact = false};
    const auto has_heard_all = [&] {
      return local.is_exact && stays_on_loopback() && whole_answers() >= local.sockets.size();
    };
    bool is_due = false;
    for (unsigned round = 1; round <= kMostRounds; ++round) {
      has_news_ = false;
      for (const auto& [endpoint, target] : targets_) ask(endpoint, target);
      for (const auto end = Clock::now() + kRound; Clock::now() < end;) {
        listen(end);
        if (!local.sockets.empty() && has_heard_all()) return nodes();
      }
      const bool may_end =
          has_heard_all() || round >= (is_anyone_silent() ? kRoundsForTheSilent : kLeastRounds);
      // A daemon that has only just caught up with its queries has yet to be heard.
      const bool was_due = std::exchange(is_due, is_answer_due());
      if (may_end && !has_news_ && !is_due && !was_due) break;
    }
    return nodes();
  }

 private:
  struct Socket {
    Socket(int family, UniqueFd fd) : family(family), fd(std::move(fd)) {}
    int family;
    PrivateSocket fd;
  };

  void ask(const Endpoint& endpoint, const Target& target) {
    Query query;
    for (const auto& [id, answer] : target.answers) {
      if (answer.gpus_missing == 0) query.heard.push_back(short_id(id));
    }
    const auto send_with = [&](const std::optional<Seal>& seal) {
      query.nonce = random_nonce();
      query.user = seal ? 0 : geteuid();
      asked_[query.nonce] = endpoint;
      send(write_query(query, seal), endpoint);
    };
    if (seal_) send_with(seal_);
    if (endpoint.is_loopback()) send_with(std::nullopt);
  }

  // Packets for hosts that are down wait for ARP and fill a socket's buffer; another socket then takes over.
  void send(Bytes packet, const Endpoint& to) {
    const auto newest = std::find_if(sockets_.begin(), sockets_.end(),
                                     [&](const Socket& socket) { return socket.family == to.family(); });
    if (newest != sockets_.end() && send_datagram(newest->fd.get(), packet, to)) return;
    if (newest == sockets_.end() || (errno == EAGAIN && sockets_.size() < kMaxSockets)) {
      UniqueFd fd = open_udp(to.family());
      if (fd && send_datagram(sockets_.emplace_front(to.family(), std::move(fd)).fd.get(), packet, to))
        return;
    }
    const char* cause = std::strerror(errno);
    notify_once(NoticeLevel::info, fmt::format("cannot ask {} for GPUs ({})", to.host(), cause));
  }

  void listen(Clock::time_point deadline) {
    std::vector<pollfd> items;
    items.reserve(sockets_.size());
    for (const Socket& socket : sockets_) items.push_back({socket.fd.get(), POLLIN, 0});
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    ::poll(items.data(), items.size(), static_cast<int>(std::max<std::int64_t>(left.count(), 0)));
    for (const pollfd& item : items) {
      for (unsigned i = 0; item.revents != 0 && i < kPacketsPerTurn; ++i) {
        const auto datagram = receive_datagram(item.fd);
        if (!datagram) break;
        take(*datagram);
      }
    }
  }

  void take(const Datagram& datagram) {
    auto reply = seal_ ? read_reply(datagram.bytes, seal_) : std::nullopt;
    const bool sealed = reply.has_value();
    if (!sealed && datagram.from.is_loopback()) reply = read_reply(datagram.bytes, std::nullopt);
    const auto asked = reply ? asked_.find(reply->query) : asked_.end();
    if (asked == asked_.end()) return;

    Endpoint daemon = reply->address ? Endpoint{*reply->address} : datagram.from;
    daemon.port = reply->advert.port;
    if (daemon.is_loopback() && !asked->second.is_loopback()) return;
    std::map<NodeId, Answer>& answers = targets_[asked->second].answers;
    if (!answers.contains(reply->advert.id)) {
      if (answers.size() == kMaxNodes) return;
      if (!sealed && !(daemon.is_loopback() && owner_of_listener(daemon.address()) == geteuid())) return;
      Answer& answer = answers[reply->advert.id];
      answer = {daemon, reply->address && !daemon.is_loopback(), reply->advert, {}, reply->gpu_count};
      answer.advert.gpus.resize(reply->gpu_count);
      if (answer.is_elsewhere) {
        targets_.try_emplace({.ip = daemon.ip, .port = asked->second.port}, Target{Destination::named});
      }
    }
    add_gpus(*reply, answers[reply->advert.id]);
  }

  void add_gpus(const Reply& reply, Answer& answer) {
    if (reply.gpu_count != answer.advert.gpus.size() || !answer.first_gpus.insert(reply.first_gpu).second) {
      return;
    }
    const std::vector<GpuAdvert>& gpus = reply.advert.gpus;
    std::copy(gpus.begin(), gpus.end(), answer.advert.gpus.begin() + reply.first_gpu);
    answer.gpus_missing -= gpus.size();
    has_news_ = true;
  }

  bool stays_on_loopback() const {
    return std::all_of(targets_.begin(), targets_.end(),
                       [](const auto& entry) { return entry.first.is_loopback(); });
  }

  // The sockets of this machine that get our queries and might answer them.
  SocketList local_responders() const {
    SocketList list;
    for (const auto& [endpoint, target] : targets_) {
      if (endpoint != Endpoint::loopback_broadcast(endpoint.port)) continue;
      const SocketList on_port = ipv4_udp_sockets(endpoint.port);
      list.is_exact &= on_port.is_exact;
      for (const LocalSocket& socket : on_port.sockets) {
        const Endpoint bound = Endpoint::of(socket.bound);
        if (seal_ ? bound == endpoint || bound.is_wildcard()
                  : bound == endpoint && socket.owner == geteuid()) {
          list.sockets.push_back(socket);
        }
      }
    }
    return list;
  }

  template <class Condition>
  std::size_t count_answers(Condition condition) const {
    std::size_t count = 0;
    for (const auto& [endpoint, target] : targets_) {
      for (const auto& [id, answer] : target.answers) count += condition(answer);
    }
    return count;
  }

  std::size_t whole_answers() const {
    return count_answers([](const Answer& answer) { return answer.gpus_missing == 0; });
  }

  // Part of a reply was lost, or a daemon on this machine has not got round to reading the query.
  bool is_answer_due() const {
    if (count_answers([](const Answer& answer) { return answer.gpus_missing > 0; }) > 0) return true;
    const std::vector<LocalSocket> sockets = local_responders().sockets;
    return std::any_of(sockets.begin(), sockets.end(), [](const LocalSocket& s) { return s.has_unread; });
  }

  bool is_anyone_silent() const {
    if (!stays_on_loopback() && whole_answers() == 0) return true;
    return std::any_of(targets_.begin(), targets_.end(), [](const auto& entry) {
      return entry.second.kind == Destination::named && entry.second.answers.empty();
    });
  }

  std::vector<FoundNode> nodes() const {
    std::map<NodeId, const Answer*> best;
    for (const auto& [endpoint, target] : targets_) {
      for (const auto& [id, answer] : target.answers) {
        const auto rank = [](const Answer& a) { return std::pair(a.is_elsewhere, a.gpus_missing > 0); };
        const Answer*& chosen = best[id];
        if (!chosen || rank(answer) < rank(*chosen) ||
            (rank(answer) == rank(*chosen) && is_preferred(answer.daemon, chosen->daemon))) {
          chosen = &answer;
        }
      }
    }
    std::vector<FoundNode> found;
    for (const auto& [id, answer] : best) {
      const ServerName server{answer->daemon.host(), answer->advert.port};
      if (answer->is_elsewhere || answer->gpus_missing > 0) {
        notify_once(NoticeLevel::warning,
                    fmt::format("{} ({}) is left out: {}", printable(answer->advert.host_name), server.text(),
                                answer->is_elsewhere
                                    ? "it does not answer at the address it listens on. Check its --listen"
                                    : "part of its answer keeps getting lost. Check the network"));
      } else {
        found.push_back({server, answer->advert});
      }
    }
    std::sort(found.begin(), found.end(), [](const FoundNode& a, const FoundNode& b) {
      return std::tie(a.advert.host_name, a.server.port, a.server.host) <
             std::tie(b.advert.host_name, b.server.port, b.server.host);
    });
    return found;
  }

  std::optional<Seal> seal_;
  std::map<Endpoint, Target> targets_;
  std::map<Nonce, Endpoint> asked_;
  std::list<Socket> sockets_;  // The newest first.
  bool has_news_ = false;
};

}  // namespace

std::vector<FoundNode> discover(const std::optional<Credentials>& credentials) {
  return Search(credentials).run();
}

}  // namespace dscuda::discovery
