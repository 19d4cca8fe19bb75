// Texture and surface objects.
//
// The driver chooses a view's handle from a pool, by a rule that it does not publish. To get a certain one
// (CreateView.handle), the view is made over and over until that number comes.
//
// NVIDIA's driver was seen to give the lowest free number of a block of 64, and to return to a full block
// only after going round the pool, which takes seconds. Its copies between arrays and device memory keep a
// few numbers too, at moments that depend on timing. So a job with arrays gets numbers with gaps between
// them, and on another server those copies take none that the job needs.
//
// The emulator gives its lowest free number. There the others are held as fillers, so that each is passed
// only once.
#pragma once

#include <array>
#include <functional>
#include <map>

#include "server/memory.h"

namespace dscuda::server {

class Views {
 public:
  static constexpr std::size_t kMaxPassed = 1 << 21;     // Enough to go round the pool.
  static constexpr std::size_t kMaxOvershoot = 1 << 16;  // With fillers, since that pool has no end.
  static constexpr std::uint64_t kGap = 32;

  Views(const Backend& backend, Objects& objects, const Memory& memory, bool holds_fillers)
      : backend_(backend), objects_(objects), memory_(memory), holds_fillers_(holds_fillers) {}

  void note_array() { leaves_gaps_ = !holds_fillers_; }

  // For every createView. Gives the handle. Releasing the id needs no call here.
  std::uint64_t create(wire::CreateView::Reader command);

 private:
  using View = std::shared_ptr<CUtexObject>;

  View after_a_gap(const std::function<View()>& make) const;
  View insist(std::uint64_t wanted, bool texture, const std::function<View()>& make);

  const Backend& backend_;
  Objects& objects_;
  const Memory& memory_;
  const bool holds_fillers_;
  bool leaves_gaps_ = false;
  std::uint64_t latest_ = 0;  // Of the job's handles.

  // By handle: surfaces, then textures. The two may or may not share a pool.
  std::array<std::map<std::uint64_t, View>, 2> fillers_;
};

}  // namespace dscuda::server
