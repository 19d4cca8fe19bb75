#include "common/control/move_status.h"

#include <kj/debug.h>

#include "common/control/message.h"
#include "common/servers/text_file.h"

namespace dscuda {

MoveStatus read_move(orders::MoveReport::Reader in) {
  KJ_REQUIRE(in.getPhase() <= MoveStatus::Phase::FAILED, "no such phase");
  return {in.getId(),
          in.getPhase(),
          printable(view_of(in.getTarget())),
          in.getCopiedBytes(),
          in.getRemainingBytes(),
          in.getPauseMicroseconds(),
          printable(view_of(in.getReason()), 2 * kKiB)};
}

MoveStatus read_move(control::MoveStatus::Reader in) {
  MoveStatus move = read_move(in.getReport());
  move.age = std::chrono::milliseconds(in.getAgeMilliseconds());
  move.duration = std::chrono::milliseconds(in.getDurationMilliseconds());
  return move;
}

void write_move(const MoveStatus& move, control::MoveStatus::Builder out) {
  auto report = out.initReport();
  report.setId(move.id);
  report.setPhase(move.phase);
  report.setTarget(move.target);
  report.setCopiedBytes(move.copied_bytes);
  report.setRemainingBytes(move.remaining_bytes);
  report.setPauseMicroseconds(move.pause_microseconds);
  report.setReason(move.reason.substr(0, 2 * kKiB));
  out.setAgeMilliseconds(move.age.count());
  out.setDurationMilliseconds(move.duration.count());
}

Departure read_departure(control::Departure::Reader in) {
  KJ_REQUIRE(in.getState() <= Departure::State::FINISHED, "no such state");
  return {printable(view_of(in.getJobId())),
          printable(view_of(in.getUser())),
          in.getGpu(),
          in.getState(),
          printable(view_of(in.getTarget())),
          printable(view_of(in.getReason()), 2 * kKiB)};
}

void write_departure(const Departure& departure, control::Departure::Builder out) {
  out.setJobId(departure.job_id);
  out.setUser(departure.user);
  out.setGpu(departure.gpu);
  out.setState(departure.state);
  out.setTarget(departure.target);
  out.setReason(departure.reason.substr(0, 2 * kKiB));
}

}  // namespace dscuda
