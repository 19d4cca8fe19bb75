// Kernels' attributes, occupancy and launches.
#include <fmt/core.h>

#include <cstring>

#include "server/backend/emulated/api/context.h"
#include "server/backend/emulated/device/specification.h"

namespace dscuda::server::emulated {
namespace {

int attribute_of(const Kernel& kernel, CUfunction_attribute attribute) {
  // clang-format off
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return kernel.max_threads();
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return kernel.static_shared_bytes();
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES: return kernel.module().constant_bytes();
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return kernel.local_bytes();
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return kRegistersPerThread;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION: return kernel.architecture();
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return kArchitecture;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return kernel.max_dynamic_shared_bytes;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return kernel.preferred_carveout;
    default:
      require(static_cast<unsigned>(attribute) < CU_FUNC_ATTRIBUTE_MAX);
      return 0;
  }
  // clang-format on
}

void get_attribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  output(value) = attribute_of(*kernel_of(function), attribute);
}

void set_attribute(CUfunction function, CUfunction_attribute attribute, int value) {
  const auto kernel = kernel_of(function);
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    require(value >= 0 && static_cast<u64>(value) + kernel->static_shared_bytes() <= kMaxSharedBytes);
    kernel->max_dynamic_shared_bytes = value;
  } else if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
    require(value >= -1 && value <= 100);
    kernel->preferred_carveout = value;
  } else {
    require(attribute > CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET && attribute < CU_FUNC_ATTRIBUTE_MAX);
    require(value == 0, CUDA_ERROR_NOT_SUPPORTED);
  }
}

void set_cache_preference(CUfunction function, CUfunc_cache preference) {
  kernel_of(function);
  require(static_cast<unsigned>(preference) <= CU_FUNC_CACHE_PREFER_EQUAL);
}

void get_parameter(CUfunction function, std::size_t index, std::size_t* offset, std::size_t* size) {
  const auto kernel = kernel_of(function);
  require(index < kernel->parameters().size());
  if (offset) *offset = kernel->parameters()[index].offset;
  if (size) *size = kernel->parameters()[index].size;
}

unsigned occupancy(const Kernel& kernel, u64 threads, std::size_t dynamic_shared) {
  if (threads > kernel.max_threads() ||
      dynamic_shared > static_cast<std::size_t>(kernel.max_dynamic_shared_bytes))
    return 0;
  return blocks_per_multiprocessor(threads, kernel.static_shared_bytes() + dynamic_shared);
}

void get_occupancy(int* blocks, CUfunction function, int threads, std::size_t dynamic_shared, unsigned) {
  require(threads > 0);
  output(blocks) = occupancy(*kernel_of(function), threads, dynamic_shared);
}

void get_available_shared(std::size_t* bytes, CUfunction function, int blocks, int threads) {
  const auto kernel = kernel_of(function);
  require(blocks > 0 && threads > 0 && static_cast<unsigned>(blocks) <= occupancy(*kernel, threads, 0));
  const std::size_t share = kSharedBytesPerMultiprocessor / blocks / 128 * 128;
  output(bytes) = std::min<std::size_t>(share - kReservedSharedBytes - kernel->static_shared_bytes(),
                                        kernel->max_dynamic_shared_bytes);
}

std::vector<Row> gather_arguments(const Kernel& kernel, void** arguments, void** extra) {
  std::vector<Row> rows(round_up(kernel.parameter_bytes(), sizeof(Row)) / sizeof(Row));
  if (rows.empty()) return rows;
  auto* bytes = reinterpret_cast<std::byte*>(rows.data());
  require(!arguments != !extra);
  if (arguments) {
    for (const Slot& slot : kernel.parameters()) {
      require(*arguments != nullptr);
      std::memcpy(bytes + slot.offset, *arguments++, slot.size);
    }
    return rows;
  }
  const void* buffer = nullptr;
  const std::size_t* size = nullptr;
  for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    require(*extra == CU_LAUNCH_PARAM_BUFFER_POINTER || *extra == CU_LAUNCH_PARAM_BUFFER_SIZE);
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE) size = static_cast<const std::size_t*>(extra[1]);
  }
  require(buffer && size && *size >= kernel.parameter_bytes());
  std::memcpy(bytes, buffer, kernel.parameter_bytes());
  return rows;
}

void check_shape(const Launch& launch) {
  const Extent &grid = launch.grid, &block = launch.block;
  require(grid.x <= kMaxGridWidth && grid.y <= kMaxGridHeight && grid.z <= kMaxGridHeight &&
          grid.count() > 0);
  require(block.x <= kMaxThreadsPerBlock && block.y <= kMaxThreadsPerBlock && block.z <= kMaxBlockDepth);
  require(launch.kernel->required_block().value_or(block) == block);
  require(occupancy(*launch.kernel, block.count(), launch.dynamic_shared_bytes) > 0);
}

// Kernels run one at a time, and each leaves the barrier ready for the next, so they share it.
struct GridWorkspace {
  u64 address = context().memory.allocate(kKiB, AddressSpace::Use::internal);
};

void launch_configured(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  require(config && (config->numAttrs == 0 || config->attrs));
  Launch launch{.kernel = kernel_of(function),
                .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
                .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
                .dynamic_shared_bytes = config->sharedMemBytes,
                .serial = next_handle()};
  check_shape(launch);
  bool clustered = launch.kernel->needs_clusters();
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      const auto& size = attribute.value.clusterDim;
      clustered |= size.x > 1 || size.y > 1 || size.z > 1;
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && attribute.value.cooperative) {
      require(launch.grid.count() <= kMultiprocessors * occupancy(*launch.kernel, launch.block.count(),
                                                                  launch.dynamic_shared_bytes),
              CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
      launch.grid_workspace = lasting<GridWorkspace>().address;
    }
  }
  if (clustered) {
    throw CudaError(CUDA_ERROR_NOT_SUPPORTED, fmt::format("kernel {} needs thread block clusters, which the "
                                                          "emulator lacks. Run this program on a real GPU.",
                                                          launch.kernel->name()));
  }
  launch.parameters = gather_arguments(*launch.kernel, arguments, extra);
  context().submit({config->hStream, [launch = std::move(launch)] { context().runner.run(launch); }});
}

void launch_kernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,
                   void** arguments, void** extra) {
  const CUlaunchConfig config{grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream};
  launch_configured(&config, function, arguments, extra);
}

}  // namespace

void bind_launch_entries(Driver& driver) {
  driver.cuFuncGetAttribute = entry<get_attribute>;
  driver.cuFuncSetAttribute = entry<set_attribute>;
  driver.cuFuncSetCacheConfig = entry<set_cache_preference>;
  driver.cuFuncGetParamInfo = entry<get_parameter>;
  driver.cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags = entry<get_occupancy>;
  driver.cuOccupancyAvailableDynamicSMemPerBlock = entry<get_available_shared>;
  driver.cuLaunchKernel = entry<launch_kernel>;
  driver.cuLaunchKernelEx = entry<launch_configured>;
}

}  // namespace dscuda::server::emulated
