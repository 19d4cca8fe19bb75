// `migrate`: asks the daemon of each server to order a move, and follows it to its end.
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <nlohmann/json.hpp>

#include "daemon/ctl/command.h"
#include "daemon/ctl/job_summary.h"
#include "daemon/ctl/table.h"

namespace dscuda::ctl {
namespace {

using Json = nlohmann::ordered_json;

std::atomic<bool> interrupted = false;

// The second signal ends this process, and leaves the cancelled move to the daemon.
void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
}

struct Origin {
  ServerName server;
  bool names_gpu;

  bool covers(const JobServer& other) const {
    return other.node->is(server) && (!names_gpu || other.status.gpu == server.gpu);
  }
};

std::optional<Origin> origin_of(const Invocation& invocation) {
  if (!invocation.flags.contains("from")) return std::nullopt;
  const std::string& text = invocation.flags.at("from");
  const ServerName server = parse_server_argument(text, "--from");
  if (server.is_auto()) throw UsageError("--from needs a server's name, not auto");
  return Origin{server, text.find(':', text.rfind(']') + 1) != std::string::npos};
}

std::vector<JobServer> choose_servers(const JobSummary& job, const std::optional<Origin>& origin,
                                      bool has_target) {
  std::vector<JobServer> all = job.servers;
  std::erase_if(all, [](const JobServer& server) { return server.is_arriving; });
  for (const JobServer& server : all) {
    if (!server.is_leaving()) continue;
    throw Failure(kNotMoved, fmt::format("job {} is already moving from {}. Try again when it has arrived",
                                         job.id, server.name()));
  }
  std::vector<JobServer> chosen = all;
  if (origin) std::erase_if(chosen, [&](const JobServer& server) { return !origin->covers(server); });
  if (chosen.empty()) {
    throw Failure(kNoSuchJob,
                  fmt::format("job {} has no server there. Give --from one of: {}", job.id, names_of(all)));
  }
  const bool is_clear = std::all_of(chosen.begin(), chosen.end(), [&](const JobServer& server) {
    return server.node == chosen[0].node &&
           (!has_target || (origin && server.status.gpu == chosen[0].status.gpu));
  });
  if (chosen.size() > 1 && !is_clear) {
    throw Failure(kBadUsage,
                  fmt::format("job {} has {} servers. Say which to move, with --from and one of: {}", job.id,
                              all.size(), names_of(all)));
  }
  return chosen;
}

// GPUs that the job already uses come last: two replicas on one GPU would fail together.
std::vector<ServerName> hints_for(const JobServer& server, const std::vector<NodeReport>& reports,
                                  const std::vector<std::string>& in_use) {
  std::vector<ServerName> hints = targets_except(reports, server.node->status.id);
  std::stable_partition(hints.begin(), hints.end(), [&](const ServerName& hint) {
    return std::find(in_use.begin(), in_use.end(), hint.text()) == in_use.end();
  });
  return hints;
}

std::string progress_text(const JobServer& server, const MoveStatus& move) {
  const std::string what = move.phase == MoveStatus::Phase::COPYING
                               ? fmt::format("{} copied, {} left in this round", size_text(move.copied_bytes),
                                             size_text(move.remaining_bytes))
                           : move.phase == MoveStatus::Phase::WAITING_FOR_KERNELS ? "waiting for its kernels"
                                                                                  : "preparing";
  return fmt::format("{} -> {}: {}", server.name(), move.target.empty() ? "?" : move.target,
                     interrupted ? "cancelling" : what);
}

MoveStatus follow(const JobServer& server, MoveStatus move) try {
  ProgressLine line;
  const DaemonClient& daemon = *server.node->daemon;
  for (bool cancelled = false; !move.is_over();) {
    line.show(progress_text(server, move));
    move = interrupted && !std::exchange(cancelled, true) ? daemon.cancel_move(move.id)
                                                          : daemon.follow_move(move.id);
  }
  return move;
} catch (const Error& error) {
  throw Error(error.kind(), fmt::format("lost track of job {}, so see `dscudactl jobs` for where it is: {}",
                                        server.status.id, error.what()));
}

Json json_of(const std::string& id, const std::string& from, const MoveStatus& move) {
  return {{"id", id},
          {"from", from},
          {"to", move.target},
          {"pause_ms", static_cast<double>(move.pause_microseconds) / 1000},
          {"copied_bytes", move.copied_bytes},
          {"total_ms", move.duration.count()}};
}

// The first move's servers, the sums of the figures, and each move.
Json total_of(const Json& moves) {
  Json total = moves[0];
  for (std::size_t i = 1; i < moves.size(); ++i) {
    total["pause_ms"] = total["pause_ms"].get<double>() + moves[i]["pause_ms"].get<double>();
    for (const char* key : {"copied_bytes", "total_ms"})
      total[key] = total[key].get<std::uint64_t>() + moves[i][key].get<std::uint64_t>();
  }
  total["moves"] = moves;
  return total;
}

}  // namespace

int migrate(const Invocation& invocation) {
  const ServerName to = invocation.flags.contains("to")
                            ? parse_server_argument(invocation.flags.at("to"), "--to")
                            : ServerName{};
  const std::string target = to.is_auto() ? "" : to.text();
  const std::optional<Origin> origin = origin_of(invocation);
  const unsigned patience = invocation.number("timeout", 1U, kMaxSeconds).value_or(0);

  Inquiry inquiry{.credentials = find_client_credentials(Role::admin), .with_jobs = true};
  if (origin) inquiry.also = {origin->server};
  const std::vector<NodeReport> reports = survey(inquiry);
  const JobSummary job = find_job(reports, invocation.operand.value());
  print_failures(reports);
  std::vector<std::string> in_use;
  for (const JobServer& server : job.servers) {
    if (!server.is_arriving) in_use.push_back(server.name());
  }

  catch_interrupts();
  Json moves = Json::array();
  for (const JobServer& server : choose_servers(job, origin, !target.empty())) {
    if (interrupted)
      throw Failure(kInterrupted, fmt::format("job {} stays on {}: cancelled", job.id, server.name()));
    const auto hints = target.empty() ? hints_for(server, reports, in_use) : std::vector<ServerName>{};
    const MoveStatus move =
        follow(server, server.node->daemon->move_job(server.status.serial, target, hints, patience));
    if (move.phase == MoveStatus::Phase::FAILED) {
      throw Failure(interrupted ? kInterrupted : kNotMoved,
                    fmt::format("job {} did not move from {}: {}", job.id, server.name(), move.reason));
    }
    in_use.push_back(move.target);
    moves.push_back(json_of(job.id, server.name(), move));
    if (invocation.flags.contains("json")) continue;
    fmt::print("Moved job {} from {} to {}: copied {} in {:.2f} s, paused for {:.1f} ms\n", job.id,
               server.name(), move.target, size_text(move.copied_bytes),
               std::chrono::duration<double>(move.duration).count(), moves.back()["pause_ms"].get<double>());
  }
  if (invocation.flags.contains("json")) fmt::print("{}\n", total_of(moves).dump(2));
  return kSuccess;
}

}  // namespace dscuda::ctl
