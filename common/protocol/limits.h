// The numbers that both ends of a job agree on. common/schema/command.capnp says what they shape.
#pragma once

#include <chrono>

#include "common/base/bytes.h"

namespace dscuda::protocol {

constexpr unsigned kMainLane = 0;
constexpr unsigned kPulseLane = 1;
constexpr unsigned kMaxStripes = 7;  // In each direction.
constexpr unsigned kFirstUpLane = 2;
constexpr unsigned kFirstDownLane = kFirstUpLane + kMaxStripes;

constexpr std::size_t kMaxInlineBytes = 16 * kKiB;
constexpr std::size_t kChunkBytes = 1 * kMiB;
constexpr std::size_t kMaxCommandBytes = 2 * kMiB;
constexpr std::size_t kMaxImageBytes = 1 * kGiB;
constexpr std::size_t kMaxPrintedBytes = 1 * kMiB;  // In one reply, for each of the two streams.

constexpr std::chrono::milliseconds kPulsePeriod{500};

// How data of a given size travels.
enum class Carriage { in_frame, next_frame, striped };

constexpr Carriage carriage_for(std::size_t bytes) {
  if (bytes <= kMaxInlineBytes) return Carriage::in_frame;
  return bytes <= kChunkBytes ? Carriage::next_frame : Carriage::striped;
}

}  // namespace dscuda::protocol
