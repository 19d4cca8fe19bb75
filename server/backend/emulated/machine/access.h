// From a thread's address to the host's, or to the fault that a GPU would report.
#pragma once

#include "server/backend/emulated/machine/warp.h"

namespace dscuda::server::emulated {

enum class Access { read, write };

// `size` bytes at a generic address, aligned to `alignment`.
std::byte* translate(Warp& warp, const Op& op, unsigned lane, u64 address, u64 size, u32 alignment,
                     Access access);

// The generic address that a memory op names in one lane.
u64 generic_address(const Warp& warp, const Op& op, unsigned lane);

// Fills in the active lanes' pointers to a naturally aligned item. It returns true, having set only
// pointers[0], if it is a read and all are the same.
using Pointers = std::array<std::byte*, kLanes>;
bool resolve(Warp& warp, const Op& op, Mask active, u32 size, Access access, Pointers& pointers);

}  // namespace dscuda::server::emulated
