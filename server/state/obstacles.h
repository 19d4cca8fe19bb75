// Why another server could not carry on from a job's state (LooseState.obstacle).
//
// Another server has functions, module variables and some views at other addresses. A job that may have
// stored one is refused rather than relocated, since a word can look like an address by chance.
#pragma once

#include <map>
#include <mutex>

#include "server/state/module_state.h"
#include "server/state/system_kernels.h"

namespace dscuda::server {

class Obstacles {
 public:
  // For each module, with what inspect_module gave, before either question is asked. A light job can put
  // that off until its state is first asked for. These three may be called from any thread.
  void add(ObjectId module, const ModuleState& state);
  void release(ObjectId id);  // Of any kind of object.

  // For Survey.obstacle: what the code alone shows. Empty if there is none.
  std::string in_code() const;

  // For readLooseState, with the device idle: that, or else what the memory holds. `memory` is the address and
  // size of each region, gathered. Those of modules may be left out, since the variables are read in place.
  std::string find(std::span<const Variable> memory, const Objects& objects, SystemKernels& kernels) const;

 private:
  mutable std::mutex mutex_;
  std::map<ObjectId, ModuleState> modules_;
};

}  // namespace dscuda::server
