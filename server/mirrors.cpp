#include "server/mirrors.h"

#include <algorithm>
#include <numeric>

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

void Mirrors::merge(CommandData& data, Aliases& aliases) {
  const MutableBytes buffer = tools().changes.bytes();
  require(data.size() <= buffer.size() && data.size() % sizeof(PageChange) == 0);
  data.read(buffer.first(data.size()));

  std::span<PageChange> rest(reinterpret_cast<PageChange*>(buffer.data()), data.size() / sizeof(PageChange));
  while (!rest.empty()) {
    const ObjectId id{rest.front().mirror};
    const DeviceMirror target = resolve(id, *objects_.get<Mirror*>(id, Kind::mirror));
    std::size_t count = 0;
    for (; count < rest.size() && rest[count].mirror == raw(id); ++count) {
      require(rest[count].offset < target.bytes && rest[count].offset % mirror::kPageBytes == 0);
    }
    aliases.translate_merged(rest.first(count));
    tools().scanner->merge(target, rest.first(count));
    rest = rest.subspan(count);
  }
}

std::vector<DeviceMirror> Mirrors::targets() {
  std::erase_if(mirrors_, [](const auto& entry) { return entry.second.expired(); });
  std::vector<DeviceMirror> all;
  all.reserve(mirrors_.size());
  for (const auto& [id, mirror] : mirrors_) all.push_back(resolve(id, *mirror.lock()));
  return all;
}

MutableBytes Mirrors::collect() {
  const std::vector<DeviceMirror> all = targets();
  if (all.empty()) return {};
  const MutableBytes buffer = tools().changes.bytes();
  const std::size_t count = tools().scanner->collect(all, reinterpret_cast<PageChange*>(buffer.data()));
  return buffer.first(count * sizeof(PageChange));
}

// A scanner that runs out of room keeps whichever changes it met first. So it is given no more pages
// at a time than there is room for.
MutableBytes Mirrors::collect_in_order() {
  const std::vector<DeviceMirror> all = targets();
  ordered_.clear();
  std::size_t next = 0;
  std::size_t offset = 0;
  while (next < all.size() && ordered_.size() < mirror::kChangesBeforeSequel) {
    std::vector<DeviceMirror> window;  // Slices of mirrors, with their index in place of an id.
    const std::size_t first = next;
    const std::size_t first_offset = offset;
    for (std::size_t room = (mirror::kMaxChanges - ordered_.size()) * mirror::kPageBytes;
         room > 0 && next < all.size();) {
      const std::size_t bytes = std::min(room, all[next].bytes - offset);
      window.push_back({next, all[next].memory + offset, all[next].twin + offset, bytes});
      room -= round_up(bytes, mirror::kPageBytes);
      offset = (offset + bytes) % all[next].bytes;
      if (offset == 0) ++next;
    }

    auto* found = reinterpret_cast<PageChange*>(tools().changes.bytes().data());
    std::vector<const PageChange*> sorted(tools().scanner->collect(window, found));
    std::iota(sorted.begin(), sorted.end(), found);
    std::sort(sorted.begin(), sorted.end(), [](const PageChange* a, const PageChange* b) {
      return std::pair(a->mirror, a->offset) < std::pair(b->mirror, b->offset);
    });
    for (const PageChange* change : sorted) {
      PageChange& placed = ordered_.emplace_back(*change);
      placed.mirror = all[change->mirror].id;
      if (change->mirror == first) placed.offset += first_offset;
    }
  }
  return std::as_writable_bytes(std::span(ordered_));
}

}  // namespace dscuda::server
