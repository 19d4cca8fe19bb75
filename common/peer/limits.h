// The numbers that both ends of a peer lane agree on. common/schema/peer.capnp says what they shape.
#pragma once

#include "common/protocol/limits.h"

namespace dscuda::peer {

constexpr std::size_t kDataFrameBytes = protocol::kChunkBytes;
constexpr std::size_t kMaxReadBytes = kDataFrameBytes;
constexpr std::size_t kMaxReadChunks = 64;
constexpr std::size_t kMaxSurveyChunks = std::size_t{1} << 23;  // Twice a window of addresses.
constexpr std::size_t kMaxMessageBytes = 16 * kKiB;

}  // namespace dscuda::peer
