// The parameters of graph nodes, between the runtime's form and the driver's. The driver's name a
// context, which is the current one.
#pragma once

#include <cuda.h>
#include <driver_types.h>

namespace dscuda::client::runtime {

CUDA_KERNEL_NODE_PARAMS to_driver(const cudaKernelNodeParams& kernel);
cudaKernelNodeParams to_runtime(const CUDA_KERNEL_NODE_PARAMS& kernel);

CUgraphNodeParams to_driver(const cudaGraphNodeParams& node);

}  // namespace dscuda::client::runtime
