// `plan`: how many dedicated GPUs the pool's history was worth, and which rule would have chosen GPUs best.
#include <algorithm>
#include <cmath>

#include "common/history/forecast.h"
#include "common/history/replay.h"
#include "daemon/ctl/pool_history.h"
#include "daemon/ctl/table.h"

namespace dscuda::ctl {
namespace {

using history::Time;
using history::Trace;
using history::Worth;
using Json = nlohmann::ordered_json;

constexpr double kLeastLead = 0.005;

struct Plan {
  struct Gpu {
    std::string server;
    Worth worth;
    history::Forecast::Replay replay;
  };

  history::Sharing sharing;
  std::vector<Gpu> gpus;
  Worth total;
  history::Selection selection;
};

// A real GPU that several daemons have recorded counts once, by the record that knows most.
void drop_duplicates(std::vector<Trace>& gpus) {
  const auto known_time = [](const Trace& gpu) {
    Time known = 0;
    for (const history::Span& span : gpu.records.spans)
      known += span.state == history::State::unknown || span.state == history::State::off ? 0 : span.length();
    return known;
  };
  std::vector<Trace> kept;
  for (Trace& gpu : gpus) {
    const auto same = std::find_if(kept.begin(), kept.end(), [&](const Trace& other) {
      return !gpu.emulated && !gpu.uuid.empty() && other.uuid == gpu.uuid;
    });
    if (same == kept.end()) {
      kept.push_back(std::move(gpu));
      continue;
    }
    fmt::print(stderr, "dscudactl: {} and {} are one GPU, which counts once\n", same->server, gpu.server);
    if (known_time(gpu) > known_time(*same)) *same = std::move(gpu);
  }
  gpus = std::move(kept);
}

Plan plan_for(const PoolHistory& pool, const history::Sharing& sharing) {
  Plan plan{sharing};
  std::vector<history::Timeline> timelines;
  for (const Trace& gpu : pool.gpus) {
    if (gpu.records.spans.empty()) continue;
    const Worth worth = history::worth_of(gpu.records, sharing);
    plan.gpus.push_back(
        {gpu.server, worth, history::Forecast(timelines.emplace_back(gpu.records.spans), pool.to).replay()});
    plan.total.screensaver += worth.screensaver;
    plan.total.idle_periods += worth.idle_periods;
    plan.total.cooperative += worth.cooperative;
    plan.total.unknown += worth.unknown;
    plan.total.input_is_known &= worth.input_is_known;
  }
  plan.selection = history::replay_selection(timelines, pool.from, pool.to);
  return plan;
}

// Nothing without enough choices, or a clear lead.
const char* better_rule(const history::Selection& selection) {
  const double lead = selection.semi_markov - selection.idle_longest;
  if (selection.choices < history::kMinTrials || std::abs(lead) < kLeastLead) return nullptr;
  return lead > 0 ? "semi_markov" : "idle_longest";
}

Json json_of(const Worth& worth) {
  return {{"screensaver", worth.screensaver},
          {"idle_periods", worth.idle_periods},
          {"cooperative", worth.cooperative},
          {"unknown", worth.unknown},
          {"input_known", worth.input_is_known}};
}

void print_json(const PoolHistory& pool, const Plan& plan) {
  const auto figure = [](bool exists, double value) { return exists ? Json(value) : Json(); };
  Json json = pool.json();
  json["task_seconds"] = plan.sharing.task;
  json["screensaver_seconds"] = plan.sharing.screensaver_delay;
  json["worth"] = json_of(plan.total);
  const history::Selection& selection = plan.selection;
  const bool chose = selection.choices > 0;
  const char* better = better_rule(selection);
  json["selection"] = {{"choices", selection.choices},
                       {"random", figure(chose, selection.random)},
                       {"idle_longest", figure(chose, selection.idle_longest)},
                       {"semi_markov", figure(chose, selection.semi_markov)},
                       {"auto", figure(chose, selection.automatic)},
                       {"better", better ? Json(better) : Json()}};
  json["gpus"] = Json::array();
  for (const auto& [server, worth, replay] : plan.gpus) {
    json["gpus"].push_back({{"server", server},
                            {"worth", json_of(worth)},
                            {"trials", replay.trials},
                            {"idle_longest_error", figure(replay.is_enough, replay.idle_longest_error)},
                            {"semi_markov_error", figure(replay.is_enough, replay.semi_markov_error)},
                            {"rule", replay.favours_semi_markov() ? "semi_markov" : "idle_longest"}});
  }
  fmt::print("{}\n", json.dump(2));
}

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

void print_worth(const Plan& plan, const char* label) {
  const auto row = [](const std::string& name, const Worth& worth) -> std::vector<std::string> {
    return {name, fmt::format("{}{:.2f}", worth.input_is_known ? "" : "~", worth.screensaver),
            fmt::format("{:.2f}", worth.idle_periods), fmt::format("{:.2f}", worth.cooperative),
            fmt::format("{:.2f}", worth.unknown)};
  };
  Table table{{"SERVER", "SCREENSAVER", "IDLE PERIODS", "COOPERATIVE", "UNKNOWN"}};
  for (const Plan::Gpu& gpu : plan.gpus) table.push_back(row(gpu.server, gpu.worth));
  table.push_back(row(fmt::format("all {}", plan.gpus.size()), plan.total));
  fmt::print("\n{}Worth in dedicated GPUs of the same kinds\n", label);
  print_table(table);
  fmt::print(
      "Screensaver: tasks of {} on an idle GPU, after {} without input. Idle periods: the same, without\n"
      "that wait. Cooperative: all the time that donors leave, which is an upper bound. Unknown time counts "
      "for none.\n",
      duration_text(plan.sharing.task), duration_text(plan.sharing.screensaver_delay));
  if (!plan.total.input_is_known)
    fmt::print("~ Where input is unknown, the wait starts when the GPU falls idle.\n");
}

void print_selection(const Plan& plan, const char* label) {
  const history::Selection& selection = plan.selection;
  fmt::print("\n{}Choosing among idle GPUs: {} choices in the later half of the history\n", label,
             selection.choices);
  if (selection.choices > 0) {
    print_table({{"RULE", "IDLE IN THE NEXT 10 MIN"},
                 {"at random", percent(selection.random)},
                 {"idle longest", percent(selection.idle_longest)},
                 {"semi-Markov", percent(selection.semi_markov)},
                 {"auto", percent(selection.automatic)}});
  }
  if (better_rule(selection)) {
    fmt::print("{} chose better.\n",
               selection.semi_markov > selection.idle_longest ? "Semi-Markov" : "Idle longest");
  } else if (selection.choices < history::kMinTrials) {
    fmt::print("A comparison needs {} choices.\n", history::kMinTrials);
  } else {
    fmt::print("Neither rule leads by half a point.\n");
  }

  Table table{{"SERVER", "TRIALS", "IDLE LONGEST", "SEMI-MARKOV", "AUTO USES"}};
  for (const auto& [server, worth, replay] : plan.gpus) {
    table.push_back({server, std::to_string(replay.trials),
                     replay.is_enough ? percent(replay.idle_longest_error) : "-",
                     replay.is_enough ? percent(replay.semi_markov_error) : "-",
                     replay.favours_semi_markov() ? "semi-Markov"
                     : replay.is_enough           ? "idle longest"
                                                  : "idle longest (too little history)"});
  }
  fmt::print("\n{}Each rule's error in foretelling that share, by which a daemon picks its rule\n", label);
  print_table(table);
}

}  // namespace

int show_plan(const Invocation& invocation) {
  history::Sharing sharing;
  sharing.task = invocation.number<Time>("task", 1, kMaxSeconds).value_or(sharing.task);
  sharing.screensaver_delay =
      invocation.number<Time>("screensaver", 0, kMaxSeconds).value_or(sharing.screensaver_delay);
  PoolHistory pool = gather_history(invocation, 30);
  drop_duplicates(pool.gpus);
  const Plan plan = plan_for(pool, sharing);
  if (invocation.flags.contains("json")) {
    print_json(pool, plan);
    return pool.exit_code;
  }
  fmt::print("{}\n", pool.title());
  if (plan.gpus.empty()) return pool.exit_code;
  const char* label = pool.synthetic_seed ? "SYNTHETIC: " : "";
  print_worth(plan, label);
  print_selection(plan, label);
  return pool.exit_code;
}

}  // namespace dscuda::ctl
