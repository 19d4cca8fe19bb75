// Host memory that kernels use has a copy on the device. Each side keeps a twin of what the other
// last saw, and sends only the bytes that differ from it. Changes are exact to the byte, so host and
// device may write neighbouring bytes between two synchronizations.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dscuda::mirror {

constexpr std::size_t kPageBytes = 4096;
constexpr std::size_t kMaxChanges = 3584;  // In one message: just under 16 MiB.

// An answer with this many changes may have left some out.
constexpr std::size_t kChangesBeforeSequel = kMaxChanges / 2;

struct PageChange {
  std::uint64_t mirror;
  std::uint64_t offset;
  std::uint16_t mask[kPageBytes / 16];  // A bit for each byte that changed.
  unsigned char data[kPageBytes];
};

}  // namespace dscuda::mirror
