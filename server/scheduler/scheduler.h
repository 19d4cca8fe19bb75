// Runs a job's launches in slices where that is safe, and counts why the others ran whole.
//
// The client knows only the original kernels, which whole launches and graphs use. A twin is given the same
// settings, and anything that the driver will not do with a twin is done with the original.
#pragma once

#include <unordered_map>

#include "preprocessor/slicing/pass.h"
#include "server/modules.h"
#include "server/scheduler/slice_window.h"
#include "server/scheduler/sliced_launch.h"
#include "server/scheduler/tally.h"

namespace dscuda::server {

class Scheduler {
 public:
  Scheduler(const Backend& backend, const Objects& objects, Completions& completions, Tally& tally,
            std::uint32_t max_slice_blocks);

  // In place of the calls of `modules`. With `exact`, results must equal those of a server that does not
  // slice.
  void load(Modules& modules, ObjectId id, Bytes image, bool was_sent, bool exact);
  Answer find_function(Modules& modules, wire::FindSymbol::Reader command);

  void launch(wire::Launch::Reader command, Bytes arguments, ObjectId stream);

  // For commands that have succeeded.
  void note_call(wire::Call::Reader call);
  void note_graph(wire::BuildGraph::Reader command);
  void release(ObjectId id);

 private:
  struct Kernel {
    std::optional<LaunchForm> obstacle;
    Twin twin;
    unsigned cluster_axes = 0;  // A bit for each along which the program has set a cluster's size.
  };

  Kernel twin_in(ObjectId module, const std::string& name, ObjectId function) const;
  std::optional<LaunchForm> obstacle_to(const Kernel& kernel, wire::Launch::Reader command,
                                        Bytes arguments) const;

  // Gives nothing if the driver refused the first slice, so that nothing has run.
  std::optional<LaunchForm> run_slices(SlicedLaunch& launch, std::uint64_t blocks, ObjectId stream);

  const Driver& cu_;
  const Objects& objects_;
  Completions& completions_;
  Tally& tally_;
  const LoadTarget target_;
  const std::uint32_t max_slice_blocks_;
  std::unordered_map<ObjectId, slicing::Obstacles> modules_;
  std::unordered_map<ObjectId, Kernel> kernels_;
  std::unordered_map<ObjectId, std::uint64_t> launches_in_graph_;
  std::unordered_map<ObjectId, SliceWindow> windows_;  // By stream.
};

}  // namespace dscuda::server
