#include "common/history/summary.h"

#include <algorithm>

namespace dscuda::history {

std::vector<Column> columns_of(const Records& covering, Time from, Time to, unsigned count) {
  count = std::min<Time>(count, to - from);
  std::vector<Column> columns(count);
  if (count == 0) return columns;
  const auto index_of = [&](Time time) {
    return std::clamp<Time>((time - from) * count / (to - from), 0, count - 1);
  };
  const auto start_of = [&](Time index) { return from + (index * (to - from) + count - 1) / count; };
  for (const Span& span : covering.spans) {
    for (Time i = index_of(span.start); i <= index_of(span.end - 1); ++i) {
      columns[i].times[static_cast<unsigned>(span.state)] +=
          std::min(span.end, start_of(i + 1)) - std::max(span.start, start_of(i));
    }
  }
  for (const Sample& sample : covering.samples) {
    for (Time i = index_of(sample.time - kSamplePeriod); i <= index_of(sample.time - 1); ++i) {
      Column& column = columns[i];
      column.gpu_load = std::max(column.gpu_load, sample.gpu_load);
      column.cpu_load = std::max(column.cpu_load, sample.cpu_load);
      column.input = std::max(column.input, sample.input);
      column.guests = std::max(column.guests, sample.guests);
    }
  }
  return columns;
}

StateTimes times_of(const std::vector<Span>& spans) {
  StateTimes times{};
  for (const Span& span : spans) times[static_cast<unsigned>(span.state)] += span.length();
  return times;
}

std::vector<IdleBin> idle_distribution(const std::vector<Span>& covering) {
  std::vector<IdleBin> bins{{0, "< 5 s"},
                            {5, "5-15 s"},
                            {15, "15-60 s"},
                            {kMinute, "1-5 min"},
                            {5 * kMinute, "5-15 min"},
                            {15 * kMinute, "15-60 min"},
                            {kHour, "1-4 h"},
                            {4 * kHour, ">= 4 h"}};
  for (const Span& period : periods_of(covering)) {
    if (period.state != State::idle) continue;
    IdleBin& bin = *std::find_if(bins.rbegin(), bins.rend(),
                                 [&](const IdleBin& b) { return b.least <= period.length(); });
    ++bin.periods;
    bin.seconds += period.length();
  }
  return bins;
}

}  // namespace dscuda::history
