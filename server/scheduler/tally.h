// How the job's launches ran, for its report. The counts are part of the job's state: they go back with a
// snapshot and move with the job, so a replayed launch counts once and replicas arrive at the same total.
#pragma once

#include <algorithm>
#include <utility>

#include "common/protocol/addresses.h"
#include "common/protocol/launch_form.h"
#include "common/schema/command.capnp.h"

namespace dscuda::server {

class Tally {
 public:
  void note_module(ObjectId id) {
    if (first_module_ == ObjectId::none) first_module_ = id;
  }

  void add(LaunchForm form, std::uint64_t launches = 1) {
    counts_[static_cast<std::size_t>(form)] += launches;
    unreported_ = true;
  }

  bool take_news() { return std::exchange(unreported_, false); }

  void write(wire::LaunchTally::Builder to) const {
    to.setFirstModule(raw(first_module_));
    to.setCounts({counts_.data(), counts_.size()});
  }

  void read(wire::LaunchTally::Reader from) {
    *this = {};
    first_module_ = ObjectId{from.getFirstModule()};
    for (unsigned i = 0; i < std::min<std::size_t>(from.getCounts().size(), kLaunchForms); ++i) {
      counts_[i] = from.getCounts()[i];
    }
  }

  void rewind_to(const Tally& earlier) { counts_ = earlier.counts_; }

 private:
  ObjectId first_module_ = ObjectId::none;
  LaunchCounts counts_{};
  bool unreported_ = false;
};

}  // namespace dscuda::server
