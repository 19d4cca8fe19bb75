// Finding and applying page changes with the CPU.
#pragma once

#include "common/mirror/page_change.h"

namespace dscuda::mirror {

struct Twinned {
  std::uint64_t id;
  std::byte* memory;
  std::byte* twin;
  std::size_t bytes;
};

bool page_differs(const Twinned& region, std::size_t offset);

// Describes the page at `offset`, and brings its twin up to date. Safe beside a writer: whatever
// this misses still differs from the twin afterwards.
void take_change(const Twinned& region, std::size_t offset, PageChange& change);

// Writes the changed bytes to memory and twin. Bytes past the region's end are ignored.
void apply_change(const Twinned& region, const PageChange& change);

}  // namespace dscuda::mirror
