// The address space that a client hands out, and that it and its servers all reserve.
#pragma once

#include <cstdint>

#include "common/base/bytes.h"

namespace dscuda {

// An address on a device. It is never a pointer in this process.
enum class DevicePtr : std::uint64_t {};

// The client's name for a stream, event, module, mapping or the like.
enum class ObjectId : std::uint64_t { none = 0 };

constexpr std::uint64_t raw(DevicePtr address) { return static_cast<std::uint64_t>(address); }
constexpr std::uint64_t raw(ObjectId id) { return static_cast<std::uint64_t>(id); }
constexpr DevicePtr operator+(DevicePtr address, std::uint64_t bytes) {
  return DevicePtr{raw(address) + bytes};
}

namespace protocol {

constexpr std::uint64_t kPageBytes = 2 * kMiB;  // Memory is mapped in multiples of this.
#ifdef __SANITIZE_THREAD__  // It leaves a program only the lowest 512 GiB to place things in.
constexpr std::uint64_t kWindowBytes = std::uint64_t{1} << 32;
#else
constexpr std::uint64_t kWindowBytes = std::uint64_t{1} << 40;
#endif
constexpr std::uint64_t kReservationWindow = 30 * kWindowBytes;  // For cuMemAddressReserve.
constexpr std::uint64_t kHostWindow = 31 * kWindowBytes;         // Pinned and managed memory.

constexpr std::uint64_t gpu_window(unsigned ordinal) { return (32 + ordinal) * kWindowBytes; }

// Each server puts module variables where it likes, so commands name them: the top bit, then the
// variable's number, then the offset within it.
constexpr unsigned kVariableOffsetBits = 40;
constexpr std::uint64_t kVariableFlag = std::uint64_t{1} << 63;
constexpr std::uint64_t kMaxVariables = kVariableFlag >> kVariableOffsetBits;

constexpr DevicePtr variable_address(std::uint64_t number) {
  return DevicePtr{kVariableFlag | number << kVariableOffsetBits};
}
constexpr bool in_variable(DevicePtr address) { return (raw(address) & kVariableFlag) != 0; }
constexpr std::uint64_t variable_offset(DevicePtr address) {
  return raw(address) & ((std::uint64_t{1} << kVariableOffsetBits) - 1);
}

// A variable's id is the address of its start, which no other object's id can be.
constexpr ObjectId variable_id(DevicePtr address) {
  return ObjectId{raw(address) - variable_offset(address)};
}

}  // namespace protocol
}  // namespace dscuda
