#include "server/backend/emulated/api/context.h"

#include <cstdio>

namespace dscuda::server::emulated {

Context& context() { return lasting<Context>(); }

CUstream checked_stream(CUstream stream) {
  if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) return nullptr;
  context().streams.get(stream);
  return stream;
}

void Context::submit(WorkQueue::Task task) {
  task.stream = checked_stream(task.stream);
  if (task.stream) {
    const auto stream = streams.get(task.stream);
    const std::lock_guard lock(stream->mutex);
    if (stream->capture) return stream->capture->push_back(std::move(task));
  }
  queue.submit(std::move(task));
}

CUresult current_failure() {
  try {
    throw;
  } catch (const CudaError& error) {
    if (*error.what()) std::fprintf(stderr, "dscuda emulator: %s\n", error.what());
    return error.status();
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "dscuda emulator: %s\n", error.what());
    return CUDA_ERROR_UNKNOWN;
  }
}

}  // namespace dscuda::server::emulated
