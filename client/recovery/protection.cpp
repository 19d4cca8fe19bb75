#include "client/recovery/protection.h"

#include <fmt/core.h>

#include "client/recovery/journal_replay.h"
#include "client/recovery/rebuild.h"
#include "common/base/error.h"
#include "common/base/notice.h"

namespace dscuda::client {
namespace {

using namespace std::chrono_literals;

constexpr double kFullnessToGiveUp = 16;
constexpr unsigned kMaxFailoversInARow = 4;

}  // namespace

Protection::Protection(Residence& residence, Placement& placement, RecoverySettings settings,
                       ServerName first_server, Report& report)
    : residence_(residence),
      placement_(placement),
      settings_(std::move(settings)),
      first_server_(std::move(first_server)),
      report_(report),
      journal_(settings_),
      flights_(journal_),
      store_(settings_.history_folder) {}

void Protection::record(Command& command, Bytes data, std::shared_ptr<Journal::Answer> answer) {
  changed_.store(true, std::memory_order_relaxed);
  failovers_in_a_row_ = 0;
  if (!journal_.is_open()) return;
  try {
    journal_.add(command, data, std::move(answer));
  } catch (const CudaError& full_disk) {
    return give_up_journal(full_disk.what());
  }
  const double fullness = journal_.fullness();
  if (fullness >= 1) journal_full_.store(true, std::memory_order_relaxed);
  if (fullness >= kFullnessToGiveUp) give_up_journal(last_failure_);
}

void Protection::give_up_journal(const std::string& why) {
  journal_.close();
  journal_full_ = true;
  ++gaps_;
  if (unprotected_.empty())
    notify(NoticeLevel::warning, "for now the job would not survive the loss of its server: " + why);
  unprotected_ = why;
}

std::shared_ptr<Completion> Protection::record_reading(Command& command, std::shared_ptr<Completion> caller) {
  const auto answer = std::make_shared<Journal::Answer>();
  answer->caller = std::move(caller);
  record(command, {}, answer);
  return flights_.launch(answer);
}

void Protection::wait(Completion& caller) {
  while (const auto flight = flights_.of(caller)) {
    residence_.home()->remote.wait(*flight);
    if (caller.done) return;
    const std::lock_guard held(residence_.gate);
    recover_if_lost();
  }
}

void Protection::look_after() {
  if (residence_.loss()) {
    const auto held = residence_.gate.shut();
    return recover_if_lost();
  }
  const auto since = Clock::now() - last_attempt_;
  if (!changed_ || since < back_off_ || (since < settings_.checkpoint_period && !journal_full_)) return;
  std::string failure;
  bool job_failed = false;
  const unsigned homes = residence_.changes();
  try {
    take_checkpoint();
  } catch (const JobFailed& error) {
    failure = error.what();
    job_failed = true;
  } catch (const kj::Exception&) {
    failure = "its server sent a malformed answer";
  } catch (const std::exception& error) {
    failure = error.what();
  }
  last_attempt_ = Clock::now();
  if (residence_.loss() || homes != residence_.changes()) {
    changed_ = true;
    return;
  }
  back_off_ = failure.empty() ? 0s : std::clamp<Clock::duration>(2 * back_off_, 1s, 1min);
  if (failure.empty()) return;
  const auto held = residence_.gate.shut();
  changed_ = true;
  last_failure_ = "no checkpoint can be taken, since " + failure;
  if (!job_failed)
    notify_once(NoticeLevel::warning,
                last_failure_ + ". A failover would have to replay all since the last one");
}

void Protection::take_checkpoint() {
  const HomePtr home = residence_.home();
  Checkpoint next;
  Journal::Position position = 0;
  std::uint64_t gaps = 0;
  {
    const Residence::Rest rest = residence_.bring_to_rest(home, kPatienceForKernels, [] {});
    next.loose_state = read_loose_state(*home);
    if (const std::string obstacle = obstacle_in(next.loose_state); !obstacle.empty())
      throw Hopeless(obstacle);
    Command save;
    save->setSaveState(0);
    demand(home->remote, save);
    next.objects = residence_.objects.entries();
    next.output_bytes = home->output_bytes();
    position = journal_.mark();
    gaps = gaps_;
    changed_ = false;
  }
  store_.fetch(*residence_.read_from(*home), checkpoint_, next, report_);

  const auto held = residence_.gate.shut();
  if (gaps != gaps_) throw Hopeless(unprotected_);
  if (home != residence_.home()) return;  // It failed over, and the replay need not have come to this state.
  std::swap(checkpoint_, next);
  journal_.drop_before(position);
  journal_full_ = false;
  ++report_.checkpoints;
  if (!std::exchange(unprotected_, {}).empty())
    notify(NoticeLevel::warning, "the job would survive the loss of its server again");
}

void Protection::recover_if_lost() {
  const HomePtr lost = residence_.home();
  const auto loss = lost->remote.loss();
  if (!loss) return;
  flights_.await_silence(*lost);
  std::string failure;
  try {
    if (!residence_.ending()) return fail_over(lost);
  } catch (const kj::Exception&) {
    failure = "a server sent a malformed answer";
  } catch (const std::exception& error) {
    failure = error.what();
  }
  residence_.end(
      CudaError(loss->status(), fmt::format("{}. The job cannot fail over: {}", loss->what(), failure)));
  flights_.fail_all(*residence_.ending());
}

void Protection::fail_over(const HomePtr& lost) {
  if (!unprotected_.empty()) throw Hopeless(unprotected_);
  if (++failovers_in_a_row_ > kMaxFailoversInARow)
    throw Hopeless(fmt::format("{} servers in a row were lost at the same point", failovers_in_a_row_));
  const auto start = Clock::now();
  output_shown_ = std::max(output_shown_, lost->output_bytes());
  const HomePtr home = placement_.find(
      {.needs = residence_.needs, .hints = {first_server_}, .leaving = lost->site, .may_return = true},
      [&](const HomePtr& candidate) {
        try {
          restore_on(candidate);
        } catch (...) {
          candidate->remote.close();
          flights_.await_silence(*candidate);
          output_shown_ = std::max(output_shown_, candidate->output_bytes());
          throw;
        }
      });
  residence_.move_in(home);
  ++report_.failovers;
  notify(settings_.drill.kind == Drill::Kind::failover ? NoticeLevel::info : NoticeLevel::warning,
         fmt::format(
             "lost the server {}. The job carries on at {}, after {:.0f} ms and a replay of {} commands",
             lost->site.name.text(), home->site.name.text(),
             std::chrono::duration<double, std::milli>(Clock::now() - start).count(), journal_.length()));
}

void Protection::restore_on(const HomePtr& home) {
  residence_.care_for(home);
  home->output_before = checkpoint_.output_bytes;
  home->remote.skip_output(output_shown_ - std::min(output_shown_, checkpoint_.output_bytes));
  store_.restore(checkpoint_, *home);
  const bool faithful = replay(journal_, *home, flights_);
  if (!faithful) {
    if (const std::string obstacle = obstacle_in(read_loose_state(*home)); !obstacle.empty())
      throw Hopeless(obstacle);
    const std::string finding =
        "the replay did not repeat a result that the program has seen, so a kernel is nondeterministic";
    if (settings_.strict) throw Hopeless(finding + ", which DSCUDA_STRICT=1 forbids");
    notify(NoticeLevel::warning,
           finding + ". The GPU's memory is that of the replay; the step counts as unverified");
    ++report_.unverified_steps;
  }
}

}  // namespace dscuda::client
