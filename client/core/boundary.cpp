#include "client/core/boundary.h"

#include <fmt/core.h>
#include <kj/exception.h>

#include "common/base/error.h"
#include "common/base/notice.h"

namespace dscuda::client {
namespace {

CUresult explained(CUresult status, std::string_view message) {
  if (!message.empty()) notify_once(NoticeLevel::error, message);
  return status;
}

}  // namespace

CUresult status_of_current_exception() noexcept {
  try {
    throw;
  } catch (const CudaError& error) {
    return explained(error.status(), error.what());
  } catch (const Error& error) {
    const bool unimplemented = error.kind() == ErrorKind::unimplemented;
    return explained(unimplemented ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_DEVICE_UNAVAILABLE, error.what());
  } catch (const std::bad_alloc&) {
    return explained(CUDA_ERROR_OUT_OF_MEMORY, "the client is out of host memory");
  } catch (const kj::Exception& error) {
    return explained(CUDA_ERROR_UNKNOWN, error.getDescription().cStr());
  } catch (const std::exception& error) {
    return explained(CUDA_ERROR_UNKNOWN, error.what());
  } catch (...) {
    return explained(CUDA_ERROR_UNKNOWN, "a callback threw an exception through CUDA");
  }
}

CUresult refuse(const char* name) noexcept {
  return explained(CUDA_ERROR_NOT_SUPPORTED,
                   fmt::format("{} is not supported on a remote GPU. See docs/api-coverage.md", name));
}

}  // namespace dscuda::client
