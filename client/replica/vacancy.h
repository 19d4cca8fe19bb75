// The place of a retired replica. A server for it is sought in the background, since that may take seconds.
#pragma once

#include <thread>

#include "client/recovery/seat.h"

namespace dscuda::client {

class Vacancy {
 public:
  explicit Vacancy(std::shared_ptr<Seat> seat) : seat_(std::move(seat)) {}
  ~Vacancy();

  const std::shared_ptr<Seat>& seat() const { return seat_; }

  // Gives the server that has been found, if one has. Otherwise it sees that a search is made now and then.
  std::unique_ptr<Device> poll();

 private:
  const std::shared_ptr<Seat> seat_;
  std::chrono::steady_clock::time_point next_search_;
  std::unique_ptr<Device> found_;
  std::atomic<bool> searched_ = false;
  std::thread search_;
};

}  // namespace dscuda::client
