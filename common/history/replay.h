// Replays history, to say what a GPU is worth to guests and how well each rule chooses among GPUs.
//
// Guests are taken to have endless work. Time of unknown state is worth nothing, so it makes a worth too low.
#pragma once

#include "common/history/trace.h"

namespace dscuda::history {

struct Sharing {
  Time task =
      5;  // Without slicing, work comes in tasks this long, and one that the donor interrupts is lost.
  Time screensaver_delay = 5 * kMinute;
};

// As shares of a dedicated GPU over the same time.
struct Worth {
  double screensaver = 0;   // Tasks run while the GPU is idle and there has been no input for the delay.
  double idle_periods = 0;  // Tasks run whenever it is idle.
  double cooperative = 0;   // All idle time, and what the donor leaves of partly idle time.
  double unknown = 0;
  bool input_is_known = true;  // If not, the GPU's idleness stood in for it, which favours the screensaver.
};

Worth worth_of(const Records& covering, const Sharing& sharing);

// The mean idle share of the horizon on the GPU that each rule chose, over the moments in the later half of
// the history when several were idle. The rules learn from the earlier half. Ties count as their mean.
struct Selection {
  unsigned choices = 0;
  double random = 0;
  double idle_longest = 0;
  double semi_markov = 0;
  double automatic = 0;  // As `auto` ranks: by each GPU's better rule, in steps.
};

Selection replay_selection(const std::vector<Timeline>& gpus, Time from, Time to);

}  // namespace dscuda::history
