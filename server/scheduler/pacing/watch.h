// Notices that someone who is not a guest has the GPU, while this guest's work runs.
#pragma once

#include "server/scheduler/pacing/commons.h"

namespace dscuda::server::pacing {

class Watch {
 public:
  Watch(Device& device, Commons& commons) : device_(device), commons_(commons) {}

  // Call it about twice a millisecond. Gives when the GPU stopped answering, if it has.
  std::optional<Ms> look(Ms now, bool working);

  // Whether the silences so far are reason enough to stop an idle GPU's guests and listen.
  bool warrants_listening(Ms now) const;
  // For a call that kept the thread from looking. Whether there have been so many that it is time to listen.
  bool missed_too_much(Ms from, Ms until);
  void reset() { silent_looks_ = 0; }

 private:
  Device& device_;
  Commons& commons_;
  std::optional<Ms> sent_;
  unsigned silent_looks_ = 0;
  Ms last_silence_ = 0;
  Ms missed_ = 0;
  Ms missed_until_ = 0;
};

}  // namespace dscuda::server::pacing
