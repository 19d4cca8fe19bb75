// What a job did, for DSCUDA_REPORT.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "client/core/split_report.h"
#include "common/protocol/launch_form.h"

namespace dscuda::client {

struct Report {
  using Counter = std::atomic<std::uint64_t>;

  Counter launches = 0;       // Kernels, also those within graphs.
  Counter library_calls = 0;  // Those that do work on the GPU, likewise.
  Counter round_trips = 0;    // Waits for a server's reply.
  Counter bytes_sent = 0;
  Counter bytes_received = 0;
  Counter modules_uploaded = 0;
  Counter mismatches = 0;
  Counter replays = 0;
  Counter repairs = 0;  // By a majority, with no replay.
  Counter checkpoints = 0;
  Counter checkpoint_bytes = 0;  // Fetched to the client, for failover.
  Counter unverified_steps = 0;
  Counter retired_replicas = 0;
  Counter replaced_replicas = 0;
  Counter migrations = 0;
  Counter failovers = 0;
  Counter split_launches = 0;
  SplitReport split_kernels;

  // A LaunchTally of the schema. Every server of a virtual GPU tells the same story, and the longest is kept.
  void note_launches(std::uint64_t name, const LaunchCounts& counts, const LaunchTimes& times);

  // Tells the user if the file cannot be written.
  void write(const std::string& path) const;

 private:
  mutable std::mutex writing_;
  mutable bool written_ = false;

  mutable std::mutex mutex_;
  std::map<std::uint64_t, LaunchCounts> tallies_;
  std::map<std::uint64_t, LaunchTimes> times_;
};

}  // namespace dscuda::client
