// Kernel launches. The client checks all that CUDA would report at once, so a launch needs no reply.
#pragma once

#include "client/gpu/operation.h"

namespace dscuda::client {

// Copies the arguments, from `parameters` or `extra` as cuLaunchKernel takes them.
Launch make_launch(std::shared_ptr<Function> function, const CUlaunchConfig& config, void** parameters,
                   void** extra);

// Only what describes its shape, unchecked: for occupancy questions.
Launch make_launch_shape(std::shared_ptr<Function> function, const CUlaunchConfig& config);

void set_launch_attribute(Launch& launch, CUlaunchAttributeID id, const CUlaunchAttributeValue& value);
const CUlaunchAttributeValue* find_launch_attribute(const Launch& launch, CUlaunchAttributeID id);

int blocks_per_multiprocessor(const Function& function, int threads, std::size_t shared_bytes,
                              unsigned flags);

void encode(const Launch& launch, wire::Launch::Builder builder);
void issue_launch(Stream& stream, const Launch& launch);

}  // namespace dscuda::client
