#include "common/history/trace.h"

#include <algorithm>

namespace dscuda::history {

const char* name_of(State state) {
  constexpr const char* kNames[kStateCount] = {"unknown",   "idle",   "partly idle", "busy",
                                               "dedicated", "asleep", "off"};
  return kNames[static_cast<unsigned>(state)];
}

void cover(Records& records, Time from, Time to) {
  std::stable_sort(records.spans.begin(), records.spans.end(),
                   [](const Span& a, const Span& b) { return a.start < b.start; });
  std::vector<Span> covering;
  Time reached = from;
  for (Span span : records.spans) {
    span.start = std::max(span.start, reached);
    span.end = std::min(span.end, to);
    if (span.length() <= 0) continue;
    if (span.start > reached) covering.push_back({reached, span.start, State::off});
    covering.push_back(span);
    reached = span.end;
  }
  if (reached < to) covering.push_back({reached, to, State::off});
  records.spans = std::move(covering);

  std::erase_if(records.samples,
                [&](const Sample& sample) { return sample.time < from || sample.time > to; });
  std::sort(records.samples.begin(), records.samples.end(),
            [](const Sample& a, const Sample& b) { return a.time < b.time; });
}

std::vector<Span> periods_of(const std::vector<Span>& spans) {
  std::vector<Span> periods;
  for (const Span& span : spans) {
    if (periods.empty() || periods.back().state != span.state) periods.push_back({span.start, 0, span.state});
    periods.back().end = span.end;
  }
  return periods;
}

std::vector<Span>::const_iterator Timeline::first_ending_after(Time time) const {
  return std::partition_point(periods_.begin(), periods_.end(),
                              [&](const Span& period) { return period.end <= time; });
}

Span Timeline::at(Time time) const {
  const auto period = first_ending_after(time);
  return period != periods_.end() && period->start <= time ? *period : Span{time, time, State::off};
}

Time Timeline::time_in(State state, Time from, Time to) const {
  Time total = 0;
  for (auto period = first_ending_after(from); period != periods_.end() && period->start < to; ++period) {
    if (period->state == state) total += std::min(period->end, to) - std::max(period->start, from);
  }
  return total;
}

}  // namespace dscuda::history
