add_library(dscuda_emulated STATIC emulated_driver.cpp
  api/context.cpp api/device_entries.cpp api/launch_entries.cpp api/memory_entries.cpp
  api/module_entries.cpp api/stream_entries.cpp api/texture_entries.cpp
  device/address_space.cpp device/heap.cpp device/specification.cpp device/textures.cpp
  device/work_queue.cpp
  instructions/async_copy.cpp instructions/atomic.cpp instructions/bits.cpp instructions/collective.cpp
  instructions/comparison.cpp instructions/control.cpp instructions/conversion.cpp
  instructions/device_library.cpp instructions/float.cpp instructions/half.cpp
  instructions/instruction_set.cpp instructions/integer.cpp instructions/memory.cpp instructions/packed_integer.cpp
  instructions/sampler.cpp instructions/small_float.cpp instructions/special_register.cpp
  instructions/texture.cpp
  machine/access.cpp machine/block.cpp machine/grid_runner.cpp machine/warp.cpp
  program/decoder.cpp program/image.cpp program/kernel.cpp program/module.cpp program/type.cpp)
target_link_libraries(dscuda_emulated PUBLIC dscuda_base PRIVATE dscuda_preprocessor)

# Registers and device memory are read as whatever type an instruction names, and each float
# operation must round exactly once. The rest lets the loops over a warp's lanes vectorise.
target_compile_options(dscuda_emulated PRIVATE
  -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-trapping-math -ftree-vectorize)
