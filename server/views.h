// Texture and surface objects.
#pragma once

#include "server/memory.h"

namespace dscuda::server {

// Gives the handle that the driver chose.
std::uint64_t create_view(const Driver& cu, Objects& objects, const Memory& memory,
                          wire::CreateView::Reader command);

}  // namespace dscuda::server
