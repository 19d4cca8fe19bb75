#include "server/mirrors.h"

#include <algorithm>

namespace dscuda::server {

using mirror::PageChange;

Mirrors::Tools& Mirrors::tools() {
  if (!tools_) {
    const Owned<CUstream> stream = make_side_stream(backend_.driver());
    tools_ = Tools{stream, PinnedBuffer(backend_.driver(), mirror::kMaxChanges * sizeof(PageChange)),
                   backend_.make_scanner(stream.get())};
  }
  return *tools_;
}

DeviceMirror Mirrors::resolve(ObjectId id, const Mirror& mirror) const {
  return {raw(id), memory_.resolve(mirror.address, mirror.bytes), mirror.twin.address(), mirror.bytes};
}

void Mirrors::add(wire::AddMirror::Reader command) {
  const Driver& cu = backend_.driver();
  const ObjectId id{command.getId()};
  const DevicePtr address{command.getRange().getAddress()};
  const std::size_t bytes = command.getRange().getBytes();
  const CUdeviceptr memory = memory_.resolve(address, bytes);
  const auto mirror = std::make_shared<Mirror>(Mirror{address, bytes, DeviceBuffer(cu, bytes)});

  CUstream stream = tools().stream.get();
  check(cu.cuMemsetD8Async(mirror->twin.address(), 0, bytes, stream));
  if (command.getClear()) check(cu.cuMemsetD8Async(memory, 0, bytes, stream));
  check(cu.cuStreamSynchronize(stream));
  objects_.add(id, Kind::mirror, mirror);
  mirrors_[id] = mirror;
}

void Mirrors::merge(CommandData& data) {
  const MutableBytes buffer = tools().changes.bytes();
  require(data.size() <= buffer.size() && data.size() % sizeof(PageChange) == 0);
  data.read(buffer.first(data.size()));

  std::span<const PageChange> rest(reinterpret_cast<PageChange*>(buffer.data()),
                                   data.size() / sizeof(PageChange));
  while (!rest.empty()) {
    const ObjectId id{rest.front().mirror};
    const DeviceMirror target = resolve(id, *objects_.get<Mirror*>(id, Kind::mirror));
    std::size_t count = 0;
    for (; count < rest.size() && rest[count].mirror == raw(id); ++count) {
      require(rest[count].offset < target.bytes && rest[count].offset % mirror::kPageBytes == 0);
    }
    tools().scanner->merge(target, rest.first(count));
    rest = rest.subspan(count);
  }
}

Bytes Mirrors::collect() {
  std::erase_if(mirrors_, [](const auto& entry) { return entry.second.expired(); });
  if (mirrors_.empty()) return {};
  std::vector<DeviceMirror> targets;
  targets.reserve(mirrors_.size());
  for (const auto& [id, mirror] : mirrors_) targets.push_back(resolve(id, *mirror.lock()));
  const MutableBytes buffer = tools().changes.bytes();
  const std::size_t count = tools().scanner->collect(targets, reinterpret_cast<PageChange*>(buffer.data()));
  return buffer.first(count * sizeof(PageChange));
}

}  // namespace dscuda::server
