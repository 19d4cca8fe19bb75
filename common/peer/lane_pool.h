// Lanes that are alike, each with a thread: one core can neither copy nor encrypt as fast as a GPU's bus
// takes it. Unlike stripes they have no fixed shares, so the pool makes do with those that open.
#pragma once

#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "common/transport/lane.h"

namespace dscuda::peer {

// For one thread, but for `shut_down`.
class LanePool {
 public:
  using Work = std::function<void(unsigned worker, Lane& lane)>;

  // `greet` is a lane's first use; if it throws, the lane counts as not opened.
  LanePool(unsigned size, std::function<Lane()> connect, std::function<void(Lane&)> greet);
  ~LanePool();

  // Waits until each lane has opened or failed to, and throws if none has opened. The others call it.
  void open();

  // Runs `work` on up to `workers` lanes, the first of them on this thread, and waits. If it throws, the
  // lanes may be out of step, so that ends the pool.
  void run(std::size_t workers, const Work& work);

  // Makes calls fail at once, now and later.
  void shut_down();

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  std::vector<std::thread> threads_;
};

}  // namespace dscuda::peer
