#include "server/scheduler/pacing/watch.h"

#include <algorithm>
#include <utility>

namespace dscuda::server::pacing {
namespace {

constexpr Ms kSilenceAlone = 0.8;
constexpr Ms kSilenceAmongGuests = 1.6;  // They switch contexts, and each tells of an answer a look later.
constexpr Ms kMemory = 60;

}  // namespace

std::optional<Ms> Watch::look(Ms now, bool working) {
  if (sent_ && device_.watch_returned()) {
    commons_.note_answer(now);
    sent_.reset();
  }
  if (!working) return std::nullopt;
  if (!sent_) {
    device_.send_watch();
    sent_ = device_.now();
    return std::nullopt;
  }
  const Commons::Others others = commons_.others(now);
  if (others.unwatched) commons_.note_answer(now);
  const Ms since = std::max(*sent_, std::min(commons_.last_answer(), now));
  if (now - since < (others.working ? kSilenceAmongGuests : kSilenceAlone)) return std::nullopt;
  silent_looks_ = now - last_silence_ < kMemory ? silent_looks_ + 1 : 1;
  last_silence_ = now;
  return since;
}

// A process that starts or ends takes the GPU for a moment too, as does a desktop that redraws a clock. The
// more time such things have wasted, the more it takes.
bool Watch::warrants_listening(Ms now) const {
  const Ms wasted = commons_.wasted(now);
  return wasted < 250 && silent_looks_ >= (wasted < 100 ? 3U : 20U);
}

// It adds up while such calls take over a fifth of the time.
bool Watch::missed_too_much(Ms from, Ms until) {
  if (until - from < kSilenceAlone) return false;
  missed_ = std::max(missed_ - (from - std::exchange(missed_until_, until)) / 4, 0.0) + until - from;
  if (missed_ < kMemory) return false;
  missed_ = 0;
  return commons_.wasted(until) == 0;
}

}  // namespace dscuda::server::pacing
