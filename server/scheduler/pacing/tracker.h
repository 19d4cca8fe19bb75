// Follows the donor, and says when guests may run. It is used while they have nothing on the GPU.
//
// Once it has found a rhythm it keeps to the frames by the clock, with one probe at the start of each gap.
// Now and then it closes a gap early and listens to the next frame, which corrects the phase, the period and
// the frame time. The better these checks fit, the rarer they get.
#pragma once

#include "common/sharing/settings.h"
#include "server/scheduler/pacing/donor_model.h"

namespace dscuda::server::pacing {

class Tracker {
 public:
  Tracker(Device& device, DonorModel& model, const sharing::Settings& settings)
      : device_(device), model_(model), settings_(settings), listener_(device, model.latencies) {}

  // Returns as the model's window opens, or without one. The model may have become idle instead.
  void find_window();

  // For when guest work that will not end keeps the probes from telling anything.
  void guess_window();

 private:
  Ms declared_period() const { return 1000 / settings_.fps; }
  Ms frame_after(Ms time) const;
  Ms check_lead() const;  // By which listening begins before a frame that is checked.

  void start_over();
  void classify();

  Window in_rhythm();
  bool check_frame(Ms expected_start);  // Whether the gap after it may be used.
  Window open_gap();
  Window gap_before(Ms next_frame) const;

  Window without_rhythm();
  Window borrow();
  Window plain();

  Device& device_;
  DonorModel& model_;
  const sharing::Settings& settings_;
  Listener listener_;
};

}  // namespace dscuda::server::pacing
