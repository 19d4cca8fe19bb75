// The GPUs' free memory and load, from NVIDIA's management library where the machine has it.
//
// A call to that library can take seconds, or hang with a sick GPU, so a thread samples once a second and
// the daemon's loop only copies the result. A figure that has gone stale is unknown again.
#pragma once

#include <memory>
#include <thread>

#include "common/control/node_status.h"

namespace dscuda::daemon {

class GpuMonitor {
 public:
  explicit GpuMonitor(const std::vector<GpuDescription>& gpus,
                      const std::string& library = "libnvidia-ml.so.1");
  ~GpuMonitor();

  // By index, without the jobs. Each job has an emulated device to itself, so all of its memory is free.
  std::vector<GpuUsage> usage() const;

 private:
  struct Samples;

  std::vector<GpuUsage> unsampled_;
  std::shared_ptr<Samples> samples_;  // Shared with a thread that may be stuck when the daemon ends.
  std::thread thread_;
};

}  // namespace dscuda::daemon
