#include "server/state/tracked_object.h"

#include <mutex>

namespace dscuda::server {
namespace {

constexpr unsigned kMaxMipmapLevels = 32;

class TrackedMemory final : public TrackedObject {
 public:
  TrackedMemory(const Backend& backend, Memory::Physical memory, std::size_t bytes, CUdeviceptr address)
      : backend_(backend), memory_(std::move(memory)), bytes_(bytes), address_(address) {}

  // A released mapping's address is mapped again at once, so a peer cannot read there.
  std::unique_ptr<Region> open(User user) override {
    if (user == User::executor && address_ != 0) return std::make_unique<Region>(address_, bytes_);
    return make_memory_region(backend_, *memory_, bytes_);
  }

 private:
  const Backend& backend_;
  Memory::Physical memory_;
  std::size_t bytes_;
  CUdeviceptr address_;
};

class TrackedBuffer final : public TrackedObject {
 public:
  TrackedBuffer(DeviceBuffer buffer, std::size_t bytes) : buffer_(std::move(buffer)), bytes_(bytes) {}

  std::unique_ptr<Region> open(User) override { return std::make_unique<Region>(buffer_.address(), bytes_); }

 private:
  DeviceBuffer buffer_;
  std::size_t bytes_;
};

class TrackedArray final : public TrackedObject {
 public:
  TrackedArray(const Driver& cu, std::shared_ptr<void> array, Kind kind)
      : cu_(cu), array_(std::move(array)), kind_(kind) {}

  std::unique_ptr<Region> open(User) override {
    return obstacle().empty() ? make_array_region(cu_, levels_) : nullptr;
  }

  std::string obstacle() override {
    const std::lock_guard lock(mutex_);
    if (levels_.empty()) {
      std::vector<CUarray> levels = find_levels();
      unreadable_ = unreadable_array(cu_, levels.front());
      levels_ = std::move(levels);
    }
    return unreadable_.empty() ? "" : "the program has " + unreadable_;
  }

 private:
  std::vector<CUarray> find_levels() const {
    if (kind_ == Kind::array) return {static_cast<CUarray>(array_.get())};
    std::vector<CUarray> levels;
    for (CUarray level = nullptr; levels.size() < kMaxMipmapLevels; levels.push_back(level)) {
      const CUresult status =
          cu_.cuMipmappedArrayGetLevel(&level, static_cast<CUmipmappedArray>(array_.get()), levels.size());
      if (status == CUDA_ERROR_INVALID_VALUE && !levels.empty()) break;  // Past the last.
      check(status);
    }
    return levels;
  }

  const Driver& cu_;
  std::shared_ptr<void> array_;
  Kind kind_;
  std::mutex mutex_;
  std::vector<CUarray> levels_;  // Fixed once it is not empty.
  std::string unreadable_;
};

class TrackedModule final : public TrackedObject {
 public:
  TrackedModule(const Backend& backend, std::shared_ptr<void> module, ModuleCache::KeptImage image)
      : backend_(backend), module_(std::move(module)), image_(std::move(image)) {}

  TrackedModule(const Backend& backend, const SystemKernels& kernels, std::shared_ptr<void> module,
                Bytes image)
      : backend_(backend), module_(std::move(module)), state_(inspect(image)) {
    if (!state_->variables.empty()) original_ = copy_variables(backend.driver(), kernels, state_->variables);
  }

  std::unique_ptr<Region> open(User) override {
    const std::vector<Variable>& variables = module_state()->variables;
    return variables.empty() ? nullptr : make_module_region(backend_.driver(), variables, original_);
  }

  std::string obstacle() override { return module_state()->obstacle; }

  const ModuleState* module_state() override {
    const std::lock_guard lock(mutex_);
    if (!state_) state_ = inspect(image_());
    image_ = nullptr;
    return &*state_;
  }

 private:
  ModuleState inspect(Bytes image) const {
    return inspect_module(backend_, static_cast<CUmodule>(module_.get()), image);
  }

  const Backend& backend_;
  std::shared_ptr<void> module_;
  std::mutex mutex_;
  ModuleCache::KeptImage image_;
  std::optional<ModuleState> state_;
  std::optional<DeviceBuffer> original_;
};

}  // namespace

Tracked track_memory(const Backend& backend, Memory::Physical memory, std::size_t bytes,
                     CUdeviceptr address) {
  return std::make_shared<TrackedMemory>(backend, std::move(memory), bytes, address);
}

Tracked track_buffer(DeviceBuffer buffer, std::size_t bytes) {
  return std::make_shared<TrackedBuffer>(std::move(buffer), bytes);
}

Tracked track_array(const Driver& cu, std::shared_ptr<void> array, Kind kind) {
  return std::make_shared<TrackedArray>(cu, std::move(array), kind);
}

Tracked track_module(const Backend& backend, std::shared_ptr<void> module, ModuleCache::KeptImage image) {
  return std::make_shared<TrackedModule>(backend, std::move(module), std::move(image));
}

Tracked track_module_exactly(const Backend& backend, const SystemKernels& kernels,
                             std::shared_ptr<void> module, Bytes image) {
  return std::make_shared<TrackedModule>(backend, kernels, std::move(module), image);
}

}  // namespace dscuda::server
