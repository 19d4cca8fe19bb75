// What the guests know of the donor. It passes from one to the next with the turn.
#pragma once

#include "common/sharing/board.h"
#include "server/scheduler/pacing/survey.h"

namespace dscuda::server::pacing {

// A time for guest work.
struct Window {
  enum class Kind : std::uint32_t {
    none,      // Ask again at `close`.
    gap,       // Between two frames.
    through,   // A gap, and frames that the policy gives up. It closes after that much work, not time.
    guess,     // The donor has no rhythm.
    plain,     // The papers' slice, wherever it falls.
    borrowed,  // From a busy donor.
    unheard,   // A guest's kernel runs on and on, so nobody can listen. The donor may be long gone.
  };

  // An unheard window may overrun by this much, which it repays by a longer pause. Longer work could keep
  // the donor from ever being heard again.
  static constexpr Ms kUnheardOverrun = 200;

  Kind kind = Kind::none;
  Ms open = 0;
  Ms close = 0;
  Ms next_frame = 0;  // For a gap. For an unheard window, its close.
  Ms overrun = 0;     // Into that frame, once the work has ended.
};

struct DonorModel {
  sharing::DonorState state = sharing::DonorState::unknown;
  double load = 0;
  Ms heard = 0;       // When any of this was last borne out.
  Ms next_check = 0;  // Of the rhythm, or of the load if there is none.
  Ms between_looks = 0;
  Latencies latencies;

  Rhythm rhythm;  // Its period is 0 if there is none.
  std::array<Ms, 5> recent_work{};
  Ms spread = 0;  // Of the frames' work.
  unsigned checks = 0;
  double frames_locked = 0;
  double frames_between_checks = 1;
  Ms margin = 0;              // Between a frame's expected end and the gap's opening.
  Ms reserve = 0;             // By which gaps close early.
  unsigned switch_due = 0;    // Whether to measure a context switch.
  unsigned doubts = 0;        // Checks in a row that did not fit.
  unsigned surprises = 0;     // A bit for each of the last gaps in which the donor turned up.
  unsigned quick_probes = 0;  // In a row, for plain pacing.

  Ms credit = 0;  // How much of its time the donor may still lose.
  Ms credited = 0;
  Window window;  // The last.

  bool locked() const { return rhythm.period > 0; }
  Ms gap() const { return rhythm.period - rhythm.span - margin - latencies.context_switch; }

  // For the end of work in a gap that was expected to be done when it closed.
  void note_fit();

  // The model lies in memory that other processes write, and must not make this one wait without end.
  bool is_sane(Ms now) const;
};

}  // namespace dscuda::server::pacing
