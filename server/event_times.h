// The times of events that were recorded on another server (LooseState.events).
//
// A driver cannot be told when an event happened. So an event that was carried here stands for one of the
// server's own, recorded on arrival, less its age. The time between leaving and arriving counts as none.
#pragma once

#include <unordered_map>

#include "common/schema/command.capnp.h"
#include "server/objects.h"
#include "server/resources.h"

namespace dscuda::server {

class EventTimes {
 public:
  EventTimes(const Driver& cu, const Objects& objects) : cu_(cu), objects_(objects) {}

  // For readLooseState and writeLooseState, with the device idle. They touch only `events`. Writing replaces
  // all that was carried before, and passes over events that the job does not have.
  void read(wire::LooseState::Builder state) const;
  void write(wire::LooseState::Reader state);

  // For every release, of any kind of object. run_forwarded calls it for an event that is recorded again.
  void forget(ObjectId id) {
    if (!ages_.empty()) ages_.erase(id);
  }

  // cuEventElapsedTime.
  float elapsed(ObjectId start, ObjectId end) const;

 private:
  Owned<CUevent> record_now() const;

  const Driver& cu_;
  const Objects& objects_;
  Owned<CUevent> arrival_;
  std::unordered_map<ObjectId, double> ages_;  // In milliseconds, at arrival.
};

}  // namespace dscuda::server
