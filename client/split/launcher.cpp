#include "client/split/launcher.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "client/recovery/patient_wait.h"
#include "common/calls/command_traits.h"

namespace dscuda::client {
namespace {

using Clock = std::chrono::steady_clock;
using Verdict = Balancer::Verdict;

std::uint64_t blocks_of(wire::Launch::Reader launch) {
  return std::uint64_t{launch.getGridX()} * launch.getGridY() * launch.getGridZ();
}

std::optional<SplitForm> obstacle_in(wire::Launch::Reader launch) {
  if (blocks_of(launch) < 2) return SplitForm::one_block;
  if (!launch.hasAttributes()) return std::nullopt;
  for (const auto each : launch.getAttributes()) {
    if (makes_cooperative(each)) return SplitForm::cooperative;
    if (each.getId() == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) return SplitForm::cluster;
  }
  return std::nullopt;
}

bool has_helper(const Balancer::Entries& entries) {
  return std::any_of(entries.begin() + 1, entries.end(), [](const auto& each) { return each.has_value(); });
}

double overhead_of(const Balancer::Step& step) {
  double kernel = 0;
  double answered = 0;
  for (const Balancer::Part& part : step.parts) {
    kernel = std::max(kernel, part.kernel_ms);
    answered = std::max(answered, part.answered_ms);
  }
  return step.catch_up_ms + answered - kernel + step.merge_ms;
}

}  // namespace

Launcher::Count& Launcher::Kernel::count_of(SplitForm form) {
  Count*& count = counts[static_cast<std::size_t>(form)];
  if (!count) count = &account->whole(reason_for(form));
  return *count;
}

void Launcher::note(Command& command, Bytes answer) {
  const wire::Command::Reader reader = command.root().asReader();
  if (reader.isFindFunction()) {
    add_kernel(reader.getFindFunction(), answer);
  } else if (reader.isRelease()) {
    kernels_.erase(ObjectId{reader.getRelease()});
    graphs_.erase(ObjectId{reader.getRelease()});
  } else if (reader.isBuildGraph()) {
    const Names names = names_in(reader);
    for (const ObjectId id : names.used) {
      if (kernels_.contains(id))
        graphs_[names.created].push_back(&kernels_.at(id).count_of(SplitForm::graph));
    }
  } else if (reader.isCall()) {
    if (calls::waits_for_a_value(reader)) host_waits_.note_suspect();
    if (reader.getCall().getId() != calls::cuGraphLaunch::kId) return;
    host_waits_.note_suspect();
    const auto graph = graphs_.find(names_in(reader).used.front());
    if (graph == graphs_.end()) return;
    for (Count* count : graph->second) ++*count;
  }
}

void Launcher::add_kernel(wire::FindSymbol::Reader symbol, Bytes answer) {
  protocol::IncomingMessage message(answer);
  const auto info = message.root<wire::FunctionInfo>();
  Kernel& kernel = kernels_[ObjectId{symbol.getId()}];
  kernel.account = &report_.split_kernels.account(ordinal_, symbol.getName().cStr());
  const SplitForm form = split_form_from(info.getSplitForm());
  kernel.safe = form == SplitForm::split;
  if (!kernel.safe) kernel.never = &kernel.count_of(form);
  kernel.refusing.resize(team_.speeds().size());
}

Launcher::Size& Launcher::size_of(Kernel& kernel, std::uint64_t blocks) {
  const int magnitude = static_cast<int>(std::bit_width(blocks));
  const auto found = kernel.sizes.find(magnitude);
  if (found != kernel.sizes.end()) return found->second;
  return kernel.sizes.emplace(magnitude, Size{Balancer(team_.speeds())}).first->second;
}

Balancer::Entries Launcher::entries_for(const Kernel& kernel) {
  Balancer::Entries entries = team_.entries();
  for (std::size_t member = 0; member < entries.size(); ++member) {
    if (kernel.refusing[member]) entries[member].reset();
  }
  return entries;
}

Launcher::Rest Launcher::start(Command& command) {
  const wire::Launch::Reader launch = command->getLaunch().asReader();
  Kernel& kernel = kernels_.at(ObjectId{launch.getFunction()});
  if (!kernel.safe) host_waits_.note_suspect();
  if (const auto obstacle = obstacle_in(launch); obstacle || kernel.never) {
    run_whole(command, kernel.never ? *kernel.never : kernel.count_of(*obstacle));
    return nullptr;
  }
  if (timings_unread_ && waited_.load(std::memory_order_relaxed)) read_timings();
  Size& size = size_of(kernel, blocks_of(launch));
  // A program that queues all its launches at once would otherwise be done before the first was timed.
  if (size.awaits_timing) return [this, &kernel, &size](Command& held) { await_timing(held, kernel, size); };
  return choose(command, kernel, size);
}

Launcher::Rest Launcher::choose(Command& command, Kernel& kernel, Size& size) {
  const std::uint64_t blocks = blocks_of(command->getLaunch());
  bool alone = false;
  const auto entries = [&] {
    Balancer::Entries found = entries_for(kernel);
    alone = !has_helper(found);
    return found;
  };
  Balancer::Plan plan = always_ ? Balancer::Plan{Verdict::split, size.balancer.force(blocks, entries())}
                                : size.balancer.plan(blocks, std::ref(entries));
  if (plan.verdict == Verdict::split && !alone) {
    return [this, &kernel, &size, shares = std::move(plan.shares)](Command& held) {
      run_split(held, kernel, size, shares);
    };
  }
  if (plan.verdict != Verdict::too_short) host_waits_.mark();
  if (plan.timed) {
    command->getLaunch().setTimed(true);
    size.awaits_timing = plan.verdict == Verdict::untimed;
    timings_unread_ = true;
    waited_ = false;
  }
  if (plan.verdict == Verdict::too_short) {
    run_whole(command, kernel.count_of(SplitForm::too_short));
  } else {
    const SplitFormText& why = plan.verdict == Verdict::untimed ? kTimedWhole : kWouldLose;
    run_whole(command, kernel.account->whole(alone ? team_.why_alone() : reason_for(why)));
  }
  return nullptr;
}

void Launcher::run_whole(Command& command, Count& reason) {
  reason.fetch_add(1, std::memory_order_relaxed);
  team_.home().submit(command, {}, nullptr);
  team_.note(command, Purpose::work, {}, {});
}

void Launcher::run_split(Command& command, Kernel& kernel, Size& size, const Balancer::Shares& shares) {
  const auto start = Clock::now();
  try {
    if (!host_waits_.await_end()) throw Team::Setback{reason_for(SplitForm::device_busy)};
    const Balancer::Step step = team_.step(command->getLaunch(), shares);
    size.balancer.note_step(step);
    std::vector<KernelAccount::Share> named;
    for (std::size_t member = 0; member < shares.size(); ++member) {
      if (shares[member] > 0) named.push_back({team_.name_of(member), shares[member]});
    }
    kernel.account->add_step(named, overhead_of(step));
    ++report_.split_launches;
  } catch (const Team::Setback& setback) {
    learn_from(setback, std::chrono::duration<double, std::milli>(Clock::now() - start).count(), kernel,
               size);
    run_whole(command, kernel.account->whole(setback.reason));
  }
}

void Launcher::learn_from(const Team::Setback& setback, double lost_ms, Kernel& kernel, Size& size) {
  using Lasts = Team::Setback::Lasts;
  if (setback.learned) return size.balancer.note_step(*setback.learned);
  if (setback.lasts == Lasts::this_launch) return size.balancer.note_failure(lost_ms);
  kernel.refusing[setback.member] = true;
  if (setback.lasts == Lasts::for_kernel || kernel.refusing.front() ||
      std::count(kernel.refusing.begin(), kernel.refusing.end(), false) == 1) {
    kernel.never = &kernel.account->whole(setback.reason);
  }
}

void Launcher::await_timing(Command& command, Kernel& kernel, Size& size) {
  if (!host_waits_.await_end()) return run_whole(command, kernel.count_of(SplitForm::device_busy));
  Command wait;
  describe_quiet_wait(wait);
  team_.home().call(wait, {}, std::make_shared<Completion>());
  read_timings();
  size.awaits_timing = false;  // If the home has moved, the timing is lost and another is taken.
  if (const Rest rest = choose(command, kernel, size)) rest(command);
}

void Launcher::read_timings() {
  timings_unread_ = false;
  Command command;
  command->setReadLaunchTimes();
  const auto reply = std::make_shared<Completion>();
  team_.home().call(command, {}, reply);
  split::LaunchTime time{};
  for (Bytes rest = reply->answer; rest.size() >= sizeof time; rest = rest.subspan(sizeof time)) {
    std::memcpy(&time, rest.data(), sizeof time);
    const auto kernel = kernels_.find(ObjectId{time.function});
    if (kernel == kernels_.end() || time.blocks == 0 || !std::isfinite(time.milliseconds)) continue;
    Size& size = size_of(kernel->second, time.blocks);
    size.balancer.note_whole(time.blocks, time.milliseconds);
    size.awaits_timing = false;
  }
}

}  // namespace dscuda::client
