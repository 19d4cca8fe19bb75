// Sorts the connections to the daemon's one port: it answers probes, relays ZeroMQ to the control
// service, and hands proven lanes to their servers.
//
// Anyone may knock, so nothing here blocks, and visitors are bounded in number, bytes and time. When
// the hall is full, the address with the most visitors loses one, so a flood hurts its sender first.
#pragma once

#include <list>
#include <string>

#include "daemon/job_table.h"
#include "daemon/poller.h"
#include "daemon/trust.h"

namespace dscuda::daemon {

class FrontDoor {
 public:
  FrontDoor(UniqueFd listener, std::string control_path, const Trust& trust, JobTable& jobs);
  ~FrontDoor();

  void prepare(Poller& poller);

 private:
  struct Visitor;

  void accept_visitors();
  void make_room();
  void read_opening(Visitor& visitor);
  void greet(Visitor& visitor);
  void start_relay(Visitor& visitor);
  void admit_lane(Visitor& visitor);
  bool may_ask(const Visitor& visitor) const;

  UniqueFd listener_;
  std::string control_path_;
  const Trust& trust_;
  JobTable& jobs_;
  std::list<Visitor> visitors_;  // Oldest first.
  Clock::time_point accept_after_;
};

}  // namespace dscuda::daemon
