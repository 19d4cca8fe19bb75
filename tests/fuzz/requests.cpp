// Requests about jobs, and clients' reports of moves, as a daemon with two users' jobs takes them.
#include <capnp/serialize-text.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "common/base/error.h"
#include "common/control/message.h"
#include "daemon/job_requests.h"
#include "tests/fuzz/target.h"

// These take the place of the daemon's log.
namespace dscuda::daemon {

void log_info(std::string_view text, const LogFields&) {
  fuzz::ensure(std::none_of(text.begin(), text.end(), [](unsigned char each) { return each < ' '; }),
               "a peer cannot put a control character in the log");
}
void log_warning(std::string_view text, const LogFields& fields) { log_info(text, fields); }
void log_error(std::string_view text, const LogFields& fields) { log_info(text, fields); }
void log_refusal(std::string_view text, const LogFields& fields) { log_info(text, fields); }

}  // namespace dscuda::daemon

namespace dscuda::fuzz {
namespace {

using namespace daemon;

// The input is a series of these, each followed by its message.
struct Step {
  enum Actor : std::uint32_t { user_1, user_2, admin, owner, client_1, client_2, servers_exit, kActors };
  std::uint32_t actor;
  std::uint32_t words;
};

// A move's id is random, so in a message this plus a job's serial stands for its latest.
constexpr std::uint64_t kLatestMove = 0x4d4f564500;

Member member(std::uint32_t actor) {
  return {actor == Step::admin ? Role::admin : Role::user, std::to_string(actor),
          Key{static_cast<Key::value_type>(actor + 1)}};
}

// The table may signal and wait for a server, so each is a child of ours, if one that has ended.
pid_t ended_child() {
  pid_t pid = 0;
  char name[] = "true";
  char* const words[] = {name, nullptr};
  siginfo_t ending{};
  ensure(posix_spawnp(&pid, name, nullptr, nullptr, words, words + 1) == 0 &&
             TEMP_FAILURE_RETRY(waitid(P_PID, pid, &ending, WEXITED | WNOWAIT)) == 0,
         "`true` can be run");
  return pid;
}

class Node {
 public:
  Node() {
    for (const std::uint32_t user : {Step::user_1, Step::user_2}) {
      int ends[2];
      ensure(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0, "there are sockets to spare");
      server_ends_.emplace_back(ends[1]);
      jobs_.all().push_back({.server = {ended_child(), UniqueFd(ends[0])},
                             .identity = {"job", "program"},
                             .user = member(user),
                             .serial = user + 1,
                             .stage = Job::Stage::running,
                             .opened_lanes = 1ULL << kOrderLane});
    }
  }

  // Whether it was served.
  bool take(std::uint32_t actor, Bytes message) {
    const std::vector<std::uint64_t> words = with_move_ids(message);
    bool served = true;
    if (actor <= Step::owner) {
      const auto before = beyond_reach_of(actor);
      served = serve({member(actor), actor == Step::owner}, std::as_bytes(std::span(words)));
      ensure(beyond_reach_of(actor) == before, "a user acts only on their own jobs");
    } else if (actor == Step::servers_exit) {
      jobs_.reap([](unsigned) {});
    } else if (Job* job = find_by_serial(jobs_, actor - Step::client_1 + 1)) {
      jobs_.on_client_frame(*job, std::as_bytes(std::span(words)));
    }
    orders_.advance();
    drain_.advance();
    return served;
  }

 private:
  std::vector<std::uint64_t> with_move_ids(Bytes message) const {
    std::vector<std::uint64_t> words(message.size() / sizeof(std::uint64_t));
    std::copy(message.begin(), message.end(), std::as_writable_bytes(std::span(words)).begin());
    for (std::uint64_t& word : words) {
      if (const Move* move = orders_.latest(word - kLatestMove)) word = move->report.id;
    }
    return words;
  }

  std::vector<bool> beyond_reach_of(std::uint32_t actor) const {
    if (actor > Step::user_2) return {};
    std::vector<bool> state{drain_.is_on()};
    for (const Job& job : jobs_.all()) {
      if (job.user.public_key == member(actor).public_key) continue;
      const Move* move = orders_.latest(job.serial);
      state.insert(state.end(), {job.is_live(), orders_.may_move(job), move && move->cancelled});
    }
    return state;
  }

  bool serve(const Caller& caller, Bytes request) {
    capnp::MallocMessageBuilder message;
    auto reply = message.initRoot<control::Reply>();
    bool served = false;
    accepts<kj::Exception>([&] {
      served = accepts<Error>([&] {
        requests_.try_serve(ReceivedMessage(request).root<control::Request>(), caller, true, reply);
      });
    });
    if (served && reply.isJobs() && !caller.is_owner && caller.member.role == Role::user) {
      for (const auto job : reply.asReader().getJobs())
        ensure(view_of(job.getUser()) == caller.member.name, "a user sees only their own jobs");
    }
    return served;
  }

  std::vector<UniqueFd> server_ends_;
  Trust trust_{""};
  JobTable jobs_{trust_, 0};
  Orders orders_{jobs_};
  Drain drain_{jobs_, orders_, ""};
  JobRequests requests_{jobs_, orders_, drain_};
};

bool feed_requests(Bytes input) {
  Node node;
  bool served = true;
  for (Step step{}; input.size() >= sizeof step;) {
    std::memcpy(&step, input.data(), sizeof step);
    input = input.subspan(sizeof step);
    const std::size_t size = step.words * sizeof(capnp::word);
    if (size > input.size() || size > control::MAX_REQUEST_BYTES) return false;
    served &= node.take(step.actor % Step::kActors, input.first(size));
    input = input.subspan(size);
  }
  return served && input.empty();
}

template <class Root = control::Request>
std::string step(Step::Actor actor, const std::string& fields) {
  capnp::MallocMessageBuilder message;
  capnp::TextCodec().decode(("(" + fields + ")").c_str(), message.initRoot<Root>());
  const std::vector<std::byte> bytes = serialize(message);
  const Step head{actor, static_cast<std::uint32_t>(bytes.size() / sizeof(capnp::word))};
  return std::string(text_of(bytes_of(head))).append(text_of(bytes));
}

Seeds request_seeds() {
  const std::string id = std::to_string(kLatestMove + 1);
  const auto report = [&](const std::string& fields) {
    return step<orders::MoveReport>(Step::client_1, "id = " + id + ", " + fields);
  };
  const std::string move =
      step(Step::user_1, R"(moveJob = (serial = 1, order = (target = "a:1", hints = ["b"])))");
  const std::string follow = step(Step::user_1, "followMove = " + id);
  const std::string list = step(Step::user_2, "listJobs = void") + step(Step::owner, "listJobs = void");
  const std::string failed = report(R"(phase = failed, reason = "no room")");
  const std::string moved = report(R"(phase = moved, target = "b:0")");
  const std::string exit = step(Step::servers_exit, "");
  const std::string departures = step(Step::admin, "followDrain = void");
  return {move + report("phase = copying, copiedBytes = 1") + list + moved + follow + exit + follow,
          move + step(Step::admin, "cancelMove = " + id) + failed + list + move + exit,
          step(Step::user_2, "endJob = [2, 3]") + list + exit + list,
          step(Step::admin, R"(drain = (hints = ["b"]))") + failed + departures + moved + exit + departures +
              step(Step::owner, "resume = void"),
          move + step(Step::owner, "drain = (force = true)") + departures + exit + departures};
}

}  // namespace

Target request_target() { return {"requests", feed_requests, request_seeds}; }

}  // namespace dscuda::fuzz
