// The scheduler's part of a GPU's board, through which its guests act as one.
//
// While the GPU is idle they all run at once, and the hardware shares it out. Each notes when the GPU last
// answered it, so a time in which it answered none of them is the donor's. Otherwise they take turns: one
// holds the model, listens, and has the window to itself. The next is the one that has had least.
#pragma once

#include "server/scheduler/pacing/donor_model.h"

namespace dscuda::server::pacing {

class Commons {
 public:
  static constexpr Ms kTurn = 400;  // Unless it is kept. Longer than a probe takes.

  Commons(sharing::Board& board, sharing::Seat& seat);

  bool donor_suspected() const { return shared_.suspected.load(std::memory_order_relaxed) != 0; }
  void suspect_donor(bool suspected) { shared_.suspected = suspected; }

  // Time spent listening for a donor that was not there. It is forgiven at 2% of the time that passes.
  Ms wasted(Ms now) const;
  void note_waste(Ms waste, Ms now);

  // This guest has work on the GPU until `until` at the latest, and is watching it.
  void note_working(Ms until, Ms now);
  void note_side_work(Ms until) const;               // Unwatched. For any thread.
  void note_long_work(bool has_some, Ms now) const;  // Renew it each second. For any thread.
  void note_answer(Ms now) { shared_.answered.store(now, std::memory_order_relaxed); }
  Ms last_answer() const { return shared_.answered; }

  struct Others {
    bool working = false;
    bool unwatched = false;  // Some have work on the GPU, and would not tell if it answered them.
    bool waiting = false;
    bool ahead = false;  // One that waits has had less than this guest.
  };
  Others others(Ms now) const;

  // Asks for the turn, and takes it if it is this guest's. Ask again within a few milliseconds.
  bool take_turn(Ms now);
  bool keep_turn(Ms until, Ms now);  // False if it had run out, and another has taken it.
  void end_turn(Ms used);
  void stop_waiting() { mine_.waiting_until = 0; }

  // For the holder of the turn.
  DonorModel load(Ms now) const;
  void store(const DonorModel& model);

  // For the daemon.
  void publish(const DonorModel& model, Ms now);
  void withdraw_reading() { board_.reading.state = sharing::DonorState::unknown; }
  void note_starved(bool starved, Ms now);
  bool donor_is_busy() const { return board_.reading.state == sharing::DonorState::busy; }
  bool leaving(Ms now) const;

  // The earliest time from `now` at which a short piece of work can run without a turn. For any thread.
  Ms next_opening(Ms now) const;

 private:
  struct Guest {
    std::atomic<Ms> working_until;
    std::atomic<Ms> side_work_until;
    std::atomic<Ms> long_work_until;
    std::atomic<Ms> watched;
    std::atomic<Ms> waiting_until;
    std::atomic<Ms> served;
  };

  struct Shared {
    // A flag is a number here, since a bool that was given another value could be both true and false.
    std::atomic<std::uint8_t> suspected;
    std::atomic<std::uint32_t> seats_used;
    std::atomic<Ms> answered;
    std::atomic<Ms> forgiven_at;
    std::atomic<Ms> turn_until;  // Its exact value names the holder.
    std::atomic<Ms> served;      // What the last holder had had.
    std::atomic<Ms> gap_open, gap_length, period;
    std::atomic<std::uint8_t> model_whole;
    std::array<std::atomic<std::uint64_t>, sizeof(DonorModel) / 8> model;
    std::array<Guest, sharing::kSeats> guests;
  };
  static_assert(sizeof(Shared) <= sizeof(sharing::Board::pacing) && sizeof(DonorModel) % 8 == 0);

  sharing::Board& board_;
  sharing::Seat& seat_;
  Shared& shared_;
  Guest& mine_;
  Ms my_turn_until_ = 0;
};

}  // namespace dscuda::server::pacing
