// What the emulated device claims to be: a small compute capability 9.0 part. The figures do not
// depend on the host, so that a program which sizes its grid by them computes the same everywhere.
#pragma once

#include <cuda.h>

#include "common/base/bytes.h"

namespace dscuda::server::emulated {

constexpr unsigned kArchitecture = 90;
constexpr unsigned kMultiprocessors = 4;
constexpr unsigned kMaxThreadsPerBlock = 1024;
constexpr unsigned kMaxBlockDepth = 64;
constexpr unsigned kMaxGridWidth = 0x7fffffff;
constexpr unsigned kMaxGridHeight = 65535;  // And depth.
constexpr unsigned kMaxThreadsPerMultiprocessor = 2048;
constexpr unsigned kMaxBlocksPerMultiprocessor = 32;
constexpr unsigned kRegistersPerThread = 32;  // So few that they never limit occupancy.
constexpr unsigned kClockKilohertz = 1'000'000;

constexpr std::size_t kMaxParameterBytes = 32764;
constexpr std::size_t kMaxLocalBytes = 512 * kKiB;
constexpr std::size_t kReservedSharedBytes = kKiB;
constexpr std::size_t kDefaultSharedBytes = 48 * kKiB;
constexpr std::size_t kMaxSharedBytes = 227 * kKiB;
constexpr std::size_t kSharedBytesPerMultiprocessor = kMaxSharedBytes + kReservedSharedBytes;
constexpr std::size_t kMaxLinearTextureWidth = std::size_t{1} << 28;

int device_attribute(CUdevice_attribute attribute, CUdevice ordinal);

// Half of the host's memory, up to 16 GiB.
std::size_t total_memory();

unsigned blocks_per_multiprocessor(unsigned threads, std::size_t shared_bytes);

}  // namespace dscuda::server::emulated
