// The name of a module image in a server's cache.
#pragma once

#include <sodium.h>

#include <array>

#include "common/base/bytes.h"

namespace dscuda::protocol {

using ImageDigest = std::array<std::byte, 32>;

inline ImageDigest digest_of(Bytes image) {
  ImageDigest digest;
  crypto_generichash(reinterpret_cast<unsigned char*>(digest.data()), digest.size(),
                     reinterpret_cast<const unsigned char*>(image.data()), image.size(), nullptr, 0);
  return digest;
}

}  // namespace dscuda::protocol
