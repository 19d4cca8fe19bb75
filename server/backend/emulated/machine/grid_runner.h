// Runs a grid's blocks on a few host threads.
//
// Blocks start in rising order and each thread runs one at a time, which keeps its data in cache.
// A thread whose blocks all spin starts another beside them, up to the number that the device
// claims can be resident. That serves cooperative launches, and any other wait on a later block.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <thread>

#include "server/backend/emulated/machine/block.h"

namespace dscuda::server::emulated {

class GridRunner {
 public:
  explicit GridRunner(const Resources& resources);
  ~GridRunner();

  // Returns when the grid is done, and throws its first fault. One call at a time.
  void run(const Launch& launch);

 private:
  using Blocks = std::vector<std::unique_ptr<Block>>;

  void help(unsigned worker);
  void work(const Launch& launch, unsigned worker);
  void run_blocks(const Launch& launch, unsigned worker);

  Resources resources_;
  std::vector<Blocks> blocks_;  // For each worker; the caller of run is the first.
  std::atomic<u64> next_block_ = 0;
  std::atomic<bool> failed_ = false;

  std::mutex mutex_;
  std::condition_variable offered_;
  std::condition_variable helped_;
  const Launch* offer_ = nullptr;
  u64 offers_ = 0;
  unsigned helping_ = 0;
  bool stopping_ = false;
  std::exception_ptr failure_;
  std::vector<std::thread> helpers_;
};

}  // namespace dscuda::server::emulated
