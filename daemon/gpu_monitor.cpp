#include "daemon/gpu_monitor.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "common/base/quiet_thread.h"
#include "common/keys/key.h"
#include "common/transport/connection.h"
#include "daemon/log.h"

namespace dscuda::daemon {
namespace {

constexpr std::chrono::seconds kPeriod{1};
constexpr std::chrono::seconds kShelfLife{10};

// The few calls of NVML that are needed, since not every toolkit has its header. Each gives 0 for success.
class Nvml {
 public:
  explicit Nvml(const std::string& path) : library_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {}

  bool start() const { return library_ && call("nvmlInit_v2"); }

  // By UUID, because NVML numbers the GPUs in its own way and ignores CUDA_VISIBLE_DEVICES.
  void* find(const GpuDescription& gpu) const {
    const auto part = [&](std::size_t offset, std::size_t size) {
      return to_hex(bytes_of(gpu.uuid).subspan(offset, size));
    };
    void* device = nullptr;
    for (const char* kind : {"GPU", "MIG"}) {
      const std::string uuid =
          fmt::format("{}-{}-{}-{}-{}-{}", kind, part(0, 4), part(4, 2), part(6, 2), part(8, 2), part(10, 6));
      if (call("nvmlDeviceGetHandleByUUID", uuid.c_str(), &device)) return device;
    }
    return nullptr;
  }

  GpuUsage sample(void* device) const {
    struct {
      unsigned long long total, free, used;
    } memory{};
    struct {
      unsigned gpu, memory;
    } load{};
    GpuUsage usage;
    if (call("nvmlDeviceGetMemoryInfo", device, &memory))
      usage.free_memory = static_cast<std::int64_t>(memory.free);
    if (call("nvmlDeviceGetUtilizationRates", device, &load) && load.gpu <= 100)
      usage.load_percent = static_cast<int>(load.gpu);
    return usage;
  }

 private:
  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
    return function && function(arguments...) == 0;
  }

  void* library_;  // Never unloaded: it has threads of its own.
};

}  // namespace

struct GpuMonitor::Samples {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<GpuUsage> latest;
  Clock::time_point expiry;
  bool stopping = false;
  bool stopped = false;

  void keep_fresh(const Nvml& nvml, const std::vector<GpuDescription>& gpus) {
    std::vector<void*> devices(gpus.size());
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      devices[i] = nvml.find(gpus[i]);
      if (!devices[i])
        log_warning(fmt::format("NVML does not know GPU {}, so its free memory and load are unknown", i));
    }
    for (;;) {
      std::vector<GpuUsage> usage(gpus.size());
      for (std::size_t i = 0; i < gpus.size(); ++i) {
        if (devices[i]) usage[i] = nvml.sample(devices[i]);
      }
      std::unique_lock lock(mutex);
      latest = std::move(usage);
      expiry = Clock::now() + kShelfLife;
      if (changed.wait_for(lock, kPeriod, [&] { return stopping; })) return;
    }
  }
};

GpuMonitor::GpuMonitor(const std::vector<GpuDescription>& gpus, const std::string& library)
    : unsampled_(gpus.size()), samples_(std::make_shared<Samples>()) {
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    if (gpus[i].emulated) unsampled_[i].free_memory = static_cast<std::int64_t>(gpus[i].total_memory);
  }
  if (std::any_of(gpus.begin(), gpus.end(), [](const GpuDescription& gpu) { return gpu.emulated; })) return;
  thread_ = quiet_thread("gpu monitor", [samples = samples_, gpus, library] {
    if (const Nvml nvml(library); nvml.start()) {
      samples->keep_fresh(nvml, gpus);
    } else {
      log_warning(fmt::format("cannot use {}, so the GPUs' free memory and load are unknown", library));
    }
    const std::lock_guard lock(samples->mutex);
    samples->stopped = true;
    samples->changed.notify_all();
  });
}

GpuMonitor::~GpuMonitor() {
  if (!thread_.joinable()) return;
  std::unique_lock lock(samples_->mutex);
  samples_->stopping = true;
  samples_->changed.notify_all();
  const bool stopped = samples_->changed.wait_for(lock, 3 * kPeriod, [&] { return samples_->stopped; });
  lock.unlock();
  stopped ? thread_.join() : thread_.detach();
}

std::vector<GpuUsage> GpuMonitor::usage() const {
  const std::lock_guard lock(samples_->mutex);
  return Clock::now() < samples_->expiry ? samples_->latest : unsampled_;
}

}  // namespace dscuda::daemon
