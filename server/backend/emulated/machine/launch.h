// One run of a kernel over a grid.
#pragma once

#include <memory>
#include <vector>

#include "server/backend/emulated/program/kernel.h"

namespace dscuda::server::emulated {

class Heap;
class Textures;

// What a kernel can use besides its own variables.
struct Resources {
  const AddressSpace& memory;
  Heap& heap;
  const Textures& textures;
};

struct Launch {
  std::shared_ptr<Kernel> kernel;
  Extent grid;
  Extent block;
  u32 dynamic_shared_bytes = 0;
  std::vector<Row> parameters;
  u64 grid_workspace = 0;  // Where cooperative groups keep the grid's barrier; else zero.
  u64 serial = 0;
};

}  // namespace dscuda::server::emulated
