// How a move, or a drain, is going.
#pragma once

#include <chrono>
#include <string>

#include "common/schema/control.capnp.h"

namespace dscuda {

struct MoveStatus {
  using Phase = orders::MoveReport::Phase;

  std::uint64_t id = 0;
  Phase phase = Phase::PREPARING;
  std::string target;
  std::uint64_t copied_bytes = 0;
  std::uint64_t remaining_bytes = 0;
  std::uint64_t pause_microseconds = 0;
  std::string reason;
  std::chrono::milliseconds age{};
  std::chrono::milliseconds duration{};  // The same, until it is over.

  bool is_over() const { return phase == Phase::MOVED || phase == Phase::FAILED; }
};

// What a drain has done about one server.
struct Departure {
  using State = control::Departure::State;

  std::string job_id;
  std::string user;
  unsigned gpu = 0;
  State state = State::LEAVING;
  std::string target;
  std::string reason;
};

// Text is made printable as it is read.
MoveStatus read_move(orders::MoveReport::Reader in);
MoveStatus read_move(control::MoveStatus::Reader in);
void write_move(const MoveStatus& move, control::MoveStatus::Builder out);

Departure read_departure(control::Departure::Reader in);
void write_departure(const Departure& departure, control::Departure::Builder out);

}  // namespace dscuda
