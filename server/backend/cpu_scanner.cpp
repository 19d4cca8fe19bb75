#include "server/backend/cpu_scanner.h"

#include "common/mirror/twin.h"

namespace dscuda::server {
namespace {

mirror::Twinned in_this_process(const DeviceMirror& mirror) {
  return {mirror.id, reinterpret_cast<std::byte*>(mirror.memory), reinterpret_cast<std::byte*>(mirror.twin),
          mirror.bytes};
}

class CpuScanner final : public ChangeScanner {
 public:
  std::size_t collect(std::span<const DeviceMirror> mirrors, mirror::PageChange* changes) override {
    std::size_t count = 0;
    for (const DeviceMirror& each : mirrors) {
      const mirror::Twinned region = in_this_process(each);
      for (std::size_t at = 0; at < region.bytes && count < mirror::kMaxChanges; at += mirror::kPageBytes) {
        if (mirror::page_differs(region, at)) mirror::take_change(region, at, changes[count++]);
      }
    }
    return count;
  }

  void merge(const DeviceMirror& target, std::span<const mirror::PageChange> changes) override {
    for (const auto& change : changes) mirror::apply_change(in_this_process(target), change);
  }
};

}  // namespace

std::unique_ptr<ChangeScanner> make_cpu_scanner() { return std::make_unique<CpuScanner>(); }

}  // namespace dscuda::server
