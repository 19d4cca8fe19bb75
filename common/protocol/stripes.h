// Large data crosses on several lanes at once, each with its own thread: one core can neither
// copy nor encrypt as fast as a GPU's bus takes it.
#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "common/transport/lane.h"

namespace dscuda::protocol {

struct Chunk {
  std::size_t offset;
  std::size_t bytes;
};

// One stripe's part in a transfer.
class Share {
 public:
  Share(unsigned stripe, unsigned stripes, std::size_t total_bytes);

  unsigned stripe() const { return stripe_; }
  std::optional<Chunk> next();

 private:
  unsigned stripe_;
  std::size_t total_bytes_;
  std::size_t chunk_bytes_;
  std::size_t stride_;
  std::size_t offset_;
};

// The stripes of one direction. Lanes and threads are made for the first transfer that needs them.
class Stripes {
 public:
  using Work = std::function<void(Lane&, Share)>;

  Stripes(unsigned count, unsigned first_lane, std::function<Lane(unsigned)> open_lane);
  ~Stripes();

  // Runs `work` on every stripe and waits. A failure ends them all and is rethrown. One at a time.
  void run(std::size_t total_bytes, const Work& work);
  void send(Bytes data);
  void receive(MutableBytes into);

  // Makes transfers fail, now and later. For any thread.
  void shut_down();

 private:
  void serve(unsigned stripe);
  void shut_down_locked();

  const unsigned first_lane_;
  const std::function<Lane(unsigned)> open_lane_;
  std::mutex mutex_;
  std::condition_variable started_;
  std::condition_variable finished_;
  std::vector<std::optional<Lane>> lanes_;
  std::vector<std::thread> threads_;
  const Work* work_ = nullptr;
  std::size_t total_bytes_ = 0;
  std::uint64_t transfers_ = 0;
  std::size_t busy_ = 0;
  std::exception_ptr failure_;
  bool closed_ = false;
};

}  // namespace dscuda::protocol
