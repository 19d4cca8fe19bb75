#include "tests/scheduler/simulation.h"

#include <algorithm>
#include <list>
#include <memory>
#include <semaphore>
#include <thread>

#include "server/scheduler/pacing/library_calls.h"

namespace dscuda::test {
namespace {

namespace pacing = server::pacing;

constexpr Ms kEpoch = 1e6;
constexpr Ms kCall = 0.004, kOversleep = 0.07, kRoundTrip = 0.03;
constexpr std::uint64_t kMultiprocessors = 132, kWave = 8 * kMultiprocessors;
constexpr double kTail = 0.28;

struct Ended {};

// Each guest has a thread, and only the one that is due next runs.
class World {
 public:
  explicit World(const Scenario& scenario)
      : gpu(scenario.hardware, scenario.donor, scenario.guests.size()),
        scenario_(scenario),
        sleepers_(scenario.guests.size()) {}

  void start() { pass_on(); }
  void enter(std::size_t guest) { sleepers_[guest].baton.acquire(); }

  void sleep(std::size_t guest, Ms until) {
    sleepers_[guest].due = until;
    pass_on();
    enter(guest);
    if (gpu.now() >= std::min(scenario_.until, scenario_.guests[guest].dies_at)) throw Ended{};
  }

  void leave(std::size_t guest) {
    sleepers_[guest].due = kNever;
    pass_on();
  }

  SimulatedGpu gpu;
  const std::unique_ptr<sharing::Board> board = std::make_unique<sharing::Board>();
  Outcome outcome;

 private:
  struct Sleeper {
    Ms due = 0;
    std::binary_semaphore baton{0};
  };

  void pass_on() {
    Sleeper& next = *std::min_element(sleepers_.begin(), sleepers_.end(),
                                      [](const Sleeper& a, const Sleeper& b) { return a.due < b.due; });
    if (next.due == kNever) return;
    gpu.run_until(next.due);
    if (scenario_.meddle) scenario_.meddle(*board, gpu.now());
    next.baton.release();
  }

  const Scenario& scenario_;
  std::vector<Sleeper> sleepers_;
};

class SimulatedDevice final : public pacing::Device {
 public:
  SimulatedDevice(World& world, std::size_t guest) : world_(world), gpu_(world.gpu), guest_(guest) {}

  Ms now() override { return kEpoch + gpu_.now(); }
  void sleep_until(Ms time) override { wake_at(time > now() ? time + kOversleep : time); }
  void wake_at(Ms time) override { world_.sleep(guest_, std::max(time - kEpoch, gpu_.now() + kCall)); }

  pacing::Probe probe() override {
    const Ms sent = now();
    probed_ = {};
    gpu_.send_probe(guest_, &probed_);
    while (probed_.reached < 0) wake_at(now() + 0.01);
    return {sent, now()};
  }

  void send_watch() override { gpu_.send_probe(guest_, &(watched_ = {})); }
  bool watch_returned() override { return watched_.reached >= 0; }

  pacing::Mark mark(pacing::Stream) override {
    gpu_.queue_mark(guest_, &marks_.emplace_back());
    return &marks_.back();
  }
  bool reached(pacing::Mark mark) override { return time_of(mark) >= 0; }
  Ms between(pacing::Mark first, pacing::Mark second) override { return time_of(second) - time_of(first); }
  void discard(pacing::Mark) override {}

 private:
  static Ms time_of(pacing::Mark mark) { return static_cast<SimulatedGpu::Mark*>(mark)->reached; }

  World& world_;
  SimulatedGpu& gpu_;
  std::size_t guest_;
  SimulatedGpu::Mark probed_, watched_;
  std::deque<SimulatedGpu::Mark> marks_;
};

void run_program(const Scenario& scenario, World& world, std::size_t index, SimulatedDevice& device) {
  const Guest& guest = scenario.guests[index];
  sharing::Seat& seat = world.board->seats[index];
  if (guest.starts_at > 0) device.wake_at(kEpoch + guest.starts_at);
  if (guest.leaving) seat.leaving_until = std::numeric_limits<std::int64_t>::max();
  pacing::Pacer pacer(device, scenario.settings, *world.board, seat);
  const auto cost = std::make_shared<pacing::Cost>();
  const pacing::Work work{nullptr, cost, kWave, guest.divisible ? kMultiprocessors : 0,
                          scenario.settings.max_slice_blocks.value_or(0)};
  const auto blocks = static_cast<std::uint64_t>(guest.waves * kWave);
  const auto length = [&](std::uint64_t count) {
    return guest.wave * (std::max(static_cast<double>(count) / kWave, 0.4) + kTail);
  };
  bool suspected = false;
  const auto queue = [&](std::uint64_t count, bool spins) {
    world.gpu.queue_work(index, spins ? 1e9 : length(count));
    if (!std::exchange(suspected, pacer.commons().donor_suspected()) && suspected) ++world.outcome.suspicions;
    if (world.gpu.now() < scenario.from) return;
    world.outcome.shares[index] += length(blocks) * count / blocks / (scenario.until - scenario.from);
    world.outcome.longest_piece = std::max(world.outcome.longest_piece, length(count));
  };

  pacing::LibraryCalls library_calls(pacer);
  std::uint64_t calls = 0;
  bool loaded = false;
  const auto call_library = [&](const LibraryUse& use) {
    const std::uint32_t function = world.gpu.now() < use.changes_function_at ? 0 : 1;
    library_calls.run({nullptr, function, use.repeats_shape ? function : ++calls, use.waits}, [&] {
      if (function == 1 && !std::exchange(loaded, true)) device.wake_at(device.now() + use.loading);
      queue(blocks, false);
      while (use.waits && world.gpu.has_work(index)) device.wake_at(device.now() + 0.05);
    });
    device.wake_at(device.now() + kCall);
  };

  for (bool spins = guest.first_launch_spins;;) {
    for (int launch = 0; launch < guest.launches_between_waits; ++launch) {
      if (guest.library) {
        call_library(*guest.library);
        continue;
      }
      for (std::uint64_t done = 0, count = 0; done < blocks; done += count) {
        const bool passes = blocks <= kMultiprocessors && pacer.lets_pass(nullptr, *cost);
        count = passes ? blocks : pacer.admit(work, blocks - done);
        const auto piece = [&] { queue(count, spins && launch == 0 && done == 0); };
        passes ? piece() : pacer.run(work, count, nullptr, piece);
        device.wake_at(device.now() + kCall);
      }
    }
    if (std::exchange(spins, false)) world.gpu.cut_short(index);
    for (; world.gpu.has_work(index); device.wake_at(device.now() + 0.05)) pacer.tick();
    pacer.catch_up();
    if (world.gpu.now() > guest.hangs_at) break;
    device.wake_at(device.now() + kRoundTrip);
  }
  world.gpu.queue_work(index, 1e9);
  for (;;) {
    device.wake_at(device.now() + 1000);
    pacer.commons().note_long_work(true, device.now());
  }
}

}  // namespace

Outcome simulate(const Scenario& scenario) {
  World world(scenario);
  Outcome& outcome = world.outcome;
  outcome.shares.resize(scenario.guests.size());
  std::list<SimulatedDevice> devices;
  std::vector<std::jthread> threads;
  for (std::size_t i = 0; i < scenario.guests.size(); ++i) {
    threads.emplace_back([&, i, &device = devices.emplace_back(world, i)] {
      world.enter(i);
      try {
        run_program(scenario, world, i, device);
      } catch (const Ended&) {
        world.leave(i);
      }
    });
  }
  world.start();
  threads.clear();

  std::vector<Ms> seen;
  double refreshes = 0, on_time = 0;
  Ms last_end = scenario.from;
  for (const Frame& frame : world.gpu.frames()) {
    if (frame.due < scenario.from) continue;
    seen.push_back(frame.seen);
    refreshes += frame.refreshes;
    on_time += frame.refreshes == 1;
    outcome.lost_frames += frame.refreshes - 1;
    last_end = frame.due;
  }
  if (seen.size() > 1) {
    std::sort(seen.begin(), seen.end());
    outcome.median_seen = seen[seen.size() / 2];
    outcome.fps = 1000 * static_cast<double>(seen.size() - 1) / (last_end - scenario.from);
    outcome.on_time = on_time / refreshes;
  }
  for (std::size_t i = 0; i < scenario.guests.size(); ++i) {
    outcome.starved.push_back(static_cast<Ms>(world.board->seats[i].starved_until) / 1e6 >
                              kEpoch + scenario.until);
  }
  outcome.state = world.board->reading.state;
  outcome.estimated_fps = world.board->reading.fps;
  outcome.estimated_work = world.board->reading.frame_ms;
  return outcome;
}

}  // namespace dscuda::test
