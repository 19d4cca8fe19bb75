// Which driver context the runtime works in.
//
// It is the thread's current context if there is one, so that the two APIs mix; otherwise the primary
// context of the thread's device becomes current. The runtime keeps its hold on each primary context
// it has used, and starts it again after a reset. No lock is taken here, so none is inherited by fork.
#pragma once

#include <cuda.h>

namespace dscuda::client::runtime {

// These two start the driver layer but no context.
CUdevice device_at(int ordinal);
CUdevice current_device();

CUcontext primary_context(CUdevice device);
CUcontext current_context();

// The device that this thread uses whenever it has no current context.
void prefer_device(CUdevice device);

// If the current context is a primary one, makes sure that it is running and returns true.
bool restart_current_context() noexcept;

}  // namespace dscuda::client::runtime
