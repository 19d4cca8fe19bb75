// The GPUs' memory and load, from NVIDIA's management library where the machine has it.
//
// A call to that library can take seconds, or hang with a sick GPU, so a thread samples once a second and
// the daemon's loop only copies the result. A figure that has gone stale is unknown again.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>

#include "common/control/gpu_description.h"
#include "common/transport/connection.h"
#include "daemon/chore.h"

namespace dscuda::daemon {

struct GpuSample {
  std::int64_t free_memory = -1;  // -1 if unknown, as for the next two.
  std::int64_t used_memory = -1;
  int load_percent = -1;
  std::optional<std::map<pid_t, int>> process_loads;  // Where the GPU tells, in our own process ids.
  Clock::time_point taken;
};

// Outside a container. NVML gives the host's process ids, which mean nothing in one.
bool has_host_process_ids();

class GpuMonitor {
 public:
  explicit GpuMonitor(const std::vector<GpuDescription>& gpus,
                      const std::string& library = "libnvidia-ml.so.1",
                      bool by_process = has_host_process_ids());

  // By index. Each job has an emulated device to itself, so all of its memory is free.
  std::vector<GpuSample> usage() const;

 private:
  struct Sampler;

  std::vector<GpuSample> unsampled_;
  std::shared_ptr<Sampler> sampler_;
  std::optional<Chore> chore_;
};

}  // namespace dscuda::daemon
