// The handles of texture and surface objects, which each server's driver chooses.
#pragma once

#include <cstdint>

namespace dscuda::protocol {

// Most are small numbers, which other servers can be made to give too. A mipmapped texture's may be an
// address, but then it is large enough to be told from a kernel's other arguments, and so to be aliased.
constexpr bool is_view_number(std::uint64_t handle) { return handle <= UINT32_MAX; }

}  // namespace dscuda::protocol
