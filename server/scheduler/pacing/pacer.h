// Decides when a server's work goes to the GPU, and in what pieces. docs/sharing.md has the whole design.
//
// It runs on the thread that queues the work, and makes that thread wait. Nothing that is queued can be taken
// back, so the rule is to keep the queue short: about a frame's time on an idle GPU, else what fits the gap.
#pragma once

#include <functional>
#include <utility>

#include "common/sharing/settings.h"
#include "server/scheduler/pacing/backlog.h"
#include "server/scheduler/pacing/watch.h"

namespace dscuda::server::pacing {

// A launch or a copy, counted in blocks or bytes.
struct Work {
  Stream stream;
  const std::shared_ptr<Cost>& cost;
  std::uint64_t wave = 1;
  std::uint64_t step = 0;    // A piece is a wave and any number of these. 0 if the work cannot be divided.
  std::uint64_t forced = 0;  // Or a piece is this much.
  std::uint64_t most = UINT64_MAX;
  bool of_library = false;
};

class Pacer {
 public:
  static constexpr Ms kTick = 0.5;

  Pacer(Device& device, const sharing::Settings& settings, sharing::Board& board, sharing::Seat& seat);

  // Waits until a piece may run, and gives its size. Queue it with `run` at once.
  std::uint64_t admit(const Work& work, std::uint64_t left);

  // Whether a launch of at most a wave may be queued without `admit` and `run`, which would take longer than
  // it does. Some may after each such launch that had both.
  bool lets_pass(Stream stream, const Cost& cost) {
    if (passes_ == 0 || stream != passing_stream_ || !cost.is_tiny() || commons_.donor_suspected())
      return false;
    --passes_;
    return true;
  }

  // The piece's GPU time is added to `spent`, if that is not null, once it is known.
  template <class Queue>
  void run(const Work& work, std::uint64_t size, Ms* spent, const Queue& queue) {
    const Piece piece = piece_of(work, size, spent);
    backlog_.begin(piece, turn_.has_value(), admitted_);
    queue();
    note_queued(piece);
  }

  // Waits until a library's call may run, and makes it. A program may never repeat a shape, so a call whose
  // cost is unknown is taken to be too long for any window. With `may_load`, the time in which it keeps this
  // thread counts as spent in loading kernels, with the GPU idle: it is neither learnt nor charged.
  void call_library(Stream stream, const std::shared_ptr<Cost>& cost, bool may_load,
                    const std::function<void()>& call);

  // Call it every kTick while `wants_ticks`. More often is cheap.
  void tick();
  bool wants_ticks() const { return working_ || turn_; }
  // Takes note of work that is known to have ended.
  void catch_up() { tick_at(device_.now()); }

  bool is_stalled(Stream stream) const { return backlog_.is_stalled(stream); }
  void forget(Stream stream) { backlog_.forget(stream, device_.now()); }

  // How long work has waited because of the donor, since the last call.
  Ms take_yielded() { return std::exchange(yielded_, 0); }
  const Commons& commons() const { return commons_; }

 private:
  struct Turn {
    DonorModel model;
    std::optional<Ms> first_queued;
    bool interrupted = false;
    bool overfilled = false;  // With work that was not expected to fit.
    Ms loading = 0;           // Of libraries, since `first_queued`.
  };

  Ms expected_time(const Work& work, std::uint64_t size) const;
  Piece piece_of(const Work& work, std::uint64_t size, Ms* spent) const;
  void note_queued(const Piece& piece);
  void tick_at(Ms now);
  void wait_a_little(Ms since, Ms until);

  // These give 0 if no piece may run yet.
  std::uint64_t admit_while_idle(const Work& work, std::uint64_t left, Ms since);
  std::uint64_t admit_in_turn(const Work& work, std::uint64_t left, Ms since);
  std::uint64_t size_for(const Work& work, std::uint64_t left, Ms time) const;

  void drain(Ms since);
  void begin_turn();
  void end_turn();

  Device& device_;
  const sharing::Settings settings_;
  Commons commons_;
  Backlog backlog_;
  Watch watch_;
  std::optional<Turn> turn_;
  bool working_ = false;
  bool passing_ = false;
  bool ran_long_ = false;  // Its last library call, or any work since.
  unsigned passes_ = 0;
  Stream passing_stream_ = nullptr;
  Ms admitted_ = 0;  // The time, as it was last read on the way to a piece.
  Ms next_tick_ = 0;
  Ms next_report_ = 0;
  Ms last_queued_ = 0;
  Ms last_window_close_ = 0;  // Of the last window in which no more of its work fitted.
  Ms crowded_since_ = 0;
  Ms debt_ = 0;  // To the allowance, from a turn that it lost.
  Ms yielded_ = 0;
};

}  // namespace dscuda::server::pacing
