// Memory that all the guests of one GPU share with each other and with their daemons.
//
// Any of them may be stopped or killed at any instruction, so nothing here is a lock, and whatever one claims
// runs out unless it is renewed. All zeros is a valid board. Times are nanoseconds of CLOCK_MONOTONIC.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

namespace dscuda::sharing {

// Part of the file's name, so that servers of different layouts never meet.
constexpr unsigned kBoardVersion = 3;

constexpr std::int64_t board_time(std::chrono::steady_clock::time_point time) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}

enum class DonorState : std::uint32_t { unknown, idle, partly_idle, busy };

// What the guests last found out about the donor. It goes stale while none of them uses the GPU.
struct Reading {
  std::atomic<std::int64_t> taken;
  std::atomic<DonorState> state;
  std::atomic<double> fps;       // 0 unless the donor draws at a steady rate.
  std::atomic<double> frame_ms;  // H, likewise.
  std::atomic<double> load;      // The donor's share of the GPU's time, from 0 to 1.
};

// One server's.
struct Seat {
  std::atomic<std::uint64_t> memory;  // Bytes of the GPU that its job holds.

  // The server's: since when, and until when at the latest, the donor has left its work next to no time.
  std::atomic<std::int64_t> starved_since;
  std::atomic<std::int64_t> starved_until;

  // The daemon's: a move is under way, so the job gets the time to finish what it has queued.
  std::atomic<std::int64_t> leaving_until;
};

constexpr std::size_t kSeats = 1024;

struct Board {
  Reading reading;
  std::array<Seat, kSeats> seats;
  // The scheduler's own, laid out in server/scheduler.
  alignas(64) std::array<std::byte, 64 * 1024> pacing;
};

static_assert(std::atomic<double>::is_always_lock_free && std::atomic<std::int64_t>::is_always_lock_free);

}  // namespace dscuda::sharing
