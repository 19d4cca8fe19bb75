#include "common/history/replay.h"

#include <algorithm>
#include <limits>

#include "common/discovery/outlook.h"
#include "common/history/forecast.h"

namespace dscuda::history {
namespace {

Time whole_tasks(Time length, const Sharing& sharing) {
  return std::max<Time>(length, 0) / sharing.task * sharing.task;
}

// Input may have come at any time of a sample's period, so all of it counts as use.
Time behind_screensaver(const Span& idle, const std::vector<Sample>& samples, const Sharing& sharing,
                        bool& input_is_known) {
  const auto from = [&](Time time) {
    return std::partition_point(samples.begin(), samples.end(),
                                [&](const Sample& s) { return s.time < time; });
  };
  const auto first = from(idle.start - sharing.screensaver_delay);
  const auto last = from(idle.end + kSamplePeriod);
  const bool known = first != last && std::all_of(first, last, [](const Sample& s) { return s.input >= 0; });
  Time free_from = idle.start + (known ? 0 : sharing.screensaver_delay);
  Time total = 0;
  for (auto sample = first; sample != last; ++sample) {
    if (sample->input <= 0) continue;
    total += whole_tasks(sample->time - kSamplePeriod - free_from, sharing);
    free_from = std::max(free_from, sample->time + sharing.screensaver_delay);
  }
  total += whole_tasks(idle.end - free_from, sharing);
  input_is_known = input_is_known && (known || total == 0);
  return total;
}

// The mean outcome of the candidates with the highest score.
class Choice {
 public:
  void offer(double score, double outcome) {
    if (score < best_) return;
    if (score > best_) sum_ = count_ = 0;
    best_ = score;
    sum_ += outcome;
    ++count_;
  }
  double outcome() const { return sum_ / count_; }

 private:
  double best_ = std::numeric_limits<double>::lowest();
  double sum_ = 0;
  double count_ = 0;
};

}  // namespace

Worth worth_of(const Records& covering, const Sharing& sharing) {
  Worth worth;
  if (covering.spans.empty()) return worth;
  const auto whole = static_cast<double>(covering.spans.back().end - covering.spans.front().start);
  const auto share = [&](Time time) { return static_cast<double>(time) / whole; };
  for (const Span& period : periods_of(covering.spans)) {
    if (period.state == State::dedicated) {
      for (double* sum : {&worth.screensaver, &worth.idle_periods, &worth.cooperative})
        *sum += share(period.length());
    } else if (period.state == State::idle) {
      worth.screensaver += share(behind_screensaver(period, covering.samples, sharing, worth.input_is_known));
      worth.idle_periods += share(whole_tasks(period.length(), sharing));
      worth.cooperative += share(period.length());
    } else if (period.state == State::unknown) {
      worth.unknown += share(period.length());
    }
  }
  for (const Span& span : covering.spans) {
    if (span.state == State::partly_idle && span.donor_load >= 0)
      worth.cooperative += share(span.length()) * (100 - span.donor_load) / 100;
  }
  return worth;
}

Selection replay_selection(const std::vector<Timeline>& gpus, Time from, Time to) {
  const Time middle = (from + to) / 2;
  std::vector<Forecast> forecasts;
  forecasts.reserve(gpus.size());
  for (const Timeline& gpu : gpus) forecasts.emplace_back(gpu, middle);

  Selection selection;
  for (Time time = middle; time + kHorizon <= to; time += kTrialPeriod) {
    Choice random, idle_longest, semi_markov, automatic;
    unsigned candidates = 0;
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      const double outcome = outcome_at(gpus[i], time);
      if (outcome < 0) continue;
      ++candidates;
      const Time lasted = time - gpus[i].at(time).start;
      const Forecast& forecast = forecasts[i];
      const bool has_learnt = gpus[i].periods().front().start < middle;
      random.offer(0, outcome);
      idle_longest.offer(static_cast<double>(lasted), outcome);
      semi_markov.offer(has_learnt ? forecast.model().outlook(lasted) : idle_longest_outlook(lasted),
                        outcome);
      automatic.offer(-1.0 * discovery::outlook_step(percent_of(forecast.outlook(lasted))), outcome);
    }
    if (candidates < 2) continue;
    ++selection.choices;
    selection.random += random.outcome();
    selection.idle_longest += idle_longest.outcome();
    selection.semi_markov += semi_markov.outcome();
    selection.automatic += automatic.outcome();
  }
  for (double* sum :
       {&selection.random, &selection.idle_longest, &selection.semi_markov, &selection.automatic})
    *sum /= std::max(selection.choices, 1U);
  return selection;
}

}  // namespace dscuda::history
