// How long a module image is. CUDA takes images by pointer alone, so the client must measure one
// to send it, and the server must see that the driver will not read past what it was sent.
#pragma once

#include "common/base/bytes.h"

namespace dscuda::protocol {

// The size of the fat binary, ELF file or NUL-terminated PTX at `start`. Reads at most `limit`
// bytes, and throws CUDA_ERROR_INVALID_IMAGE if the image is longer.
std::size_t image_size(const std::byte* start, std::size_t limit);

}  // namespace dscuda::protocol
