// Reports how a move is going, and breaks it off when it is cancelled or its source is lost. It has a
// thread of its own, since any step may be held up for minutes: by a compiler, a kernel or the network.
#pragma once

#include <condition_variable>

#include "client/recovery/migration.h"

namespace dscuda::client {

class MoveWatch {
 public:
  explicit MoveWatch(const MoveRequest& request);
  ~MoveWatch();

  // `interrupt` makes the steps towards the present target fail. It may be empty.
  void set_interrupt(std::function<void()> interrupt);

  // Reports at once if the phase or the target changes.
  void update(const std::function<void(MoveStatus&)>& change);

  // Throws a Hopeless if the move has been broken off.
  void check() const;

  // After this the move is not broken off any more. It throws if that is too late.
  void commit();

  MoveStatus status() const;

 private:
  void watch();

  const MoveRequest& request_;
  mutable std::mutex mutex_;
  std::condition_variable over_;
  MoveStatus status_;
  std::function<void()> interrupt_;
  std::optional<Hopeless> broken_off_;
  bool watching_ = true;
  std::thread thread_;
};

}  // namespace dscuda::client
