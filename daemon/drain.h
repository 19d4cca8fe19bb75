// Empties the node: it admits no jobs, and orders each server's job away.
//
// A job is stuck after three failures, or one silence, and is then tried ever more rarely. Force kills its
// server without the `end` order, so a job that can fail over still does. A drain that was asked for outlasts
// a restart, lest a crash hand a reclaimed machine back to the pool; the drain before an exit does not.
#pragma once

#include "daemon/orders.h"

namespace dscuda::daemon {

class Drain {
 public:
  Drain(JobTable& jobs, Orders& orders, std::string mark_path);  // Empty for a daemon that keeps no mark.

  bool is_on() const { return on_; }
  bool is_final() const { return exit_deadline_.has_value(); }

  void start(std::vector<std::string> hints, std::optional<std::chrono::seconds> force_after);
  void resume();  // Moves that have begun go on.

  void start_final(std::chrono::seconds timeout);
  bool may_exit() const;

  bool is_settled() const;  // Whether every job has gone, or is stuck.
  std::vector<Departure> departures() const;

  void advance();
  void prepare(Poller& poller) const;

 private:
  struct Entry {
    Departure departure;
    std::uint64_t move = 0;  // The one being waited for.
    unsigned failures = 0;
    Clock::time_point next_try;
    bool is_forced = false;

    bool is_here() const;
  };

  void begin();
  void advance(Entry& entry, Job& job);
  bool sibling_is_moving(const Job& job) const;

  JobTable& jobs_;
  Orders& orders_;
  std::string mark_path_;
  bool on_ = false;
  std::vector<std::string> hints_;
  std::optional<Clock::time_point> force_deadline_;
  std::optional<Clock::time_point> exit_deadline_;
  std::map<std::uint64_t, Entry> entries_;  // By serial.
  Clock::time_point advanced_;
};

}  // namespace dscuda::daemon
