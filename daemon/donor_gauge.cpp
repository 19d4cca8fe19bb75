#include "daemon/donor_gauge.h"

#include <algorithm>

namespace dscuda::daemon {
namespace {

constexpr int kIdleBelow = 5;  // A desktop at rest draws a little.
constexpr int kBusyFrom = 90;
constexpr std::chrono::seconds kLoadLag{2};
constexpr std::chrono::seconds kServerMemory{15};
constexpr Clock::time_point kStillThere = Clock::time_point::max();

}  // namespace

void DonorGauge::note_servers(const std::vector<pid_t>& guests, const std::vector<pid_t>& warm,
                              Clock::time_point now) {
  for (auto& [pid, until] : servers_) until = std::min(until, now);
  for (const auto* pids : {&guests, &warm}) {
    for (const pid_t pid : *pids) servers_[pid] = kStillThere;
  }
  std::erase_if(servers_, [&](const auto& server) { return server.second < now - kServerMemory; });
  guests_ = guests.empty() ? std::min(guests_, now) : kStillThere;
}

int DonorGauge::donor_load(const GpuSample& sample) const {
  if (sample.load_percent < 0 || guests_ < sample.taken - kLoadLag) return sample.load_percent;
  if (!sample.process_loads) return -1;
  if (sample.process_loads->empty()) return sample.load_percent < kIdleBelow ? sample.load_percent : -1;
  int load = 0;
  for (const auto& [pid, percent] : *sample.process_loads) load += servers_.contains(pid) ? 0 : percent;
  return std::min(load, 100);
}

Donor DonorGauge::read(const GpuSample& sample) const {
  using history::State;
  const int load = donor_load(sample);
  if (load < 0) return {};
  return {load < kIdleBelow ? State::idle : load < kBusyFrom ? State::partly_idle : State::busy, load};
}

}  // namespace dscuda::daemon
