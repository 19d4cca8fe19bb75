// Corrupts a job on purpose, as `dscudad --inject-faults` asks. Chances are drawn in the order of the
// commands, so a run repeats.
#pragma once

#include <atomic>
#include <mutex>
#include <random>
#include <vector>

#include "common/base/unique_fd.h"
#include "common/control/fault_plan.h"
#include "server/memory.h"
#include "server/resources.h"

namespace dscuda::server {

// The bits to flip in one reply. Usually none.
struct Damage {
  std::vector<std::uint64_t> bits;

  // `part` is the data from `offset` on.
  void apply(MutableBytes part, std::size_t offset = 0) const {
    for (const std::uint64_t bit : bits) {
      if (bit / 8 - offset < part.size()) part[bit / 8 - offset] ^= std::byte{1} << bit % 8;
    }
  }
};

class Faults {
 public:
  // Keeps hold of the present standard error, which is the daemon's log.
  Faults(const Backend& backend, const FaultPlan& plan, unsigned gpu);

  std::string warning() const;
  void reseed(std::uint32_t replica);

  Damage for_reply(std::size_t bytes);

  // Hits only bytes that the client will use.
  void damage_changes(MutableBytes changes);

  void after_launch(CUstream stream, const Memory& memory, const Objects& objects);
  void after_self_test(std::uint64_t& result);

  // For any thread. Only the first call writes, and the others return after it has.
  void log_totals();

 private:
  using Random = std::mt19937_64;

  // Memory to choose a word from. `name` is the same on every server, unlike a variable's address.
  struct Area {
    std::uint64_t name;
    CUdeviceptr address;
    std::size_t bytes;
  };
  struct Victim {
    std::uint64_t rank = 0;
    CUdeviceptr address = 0;
    std::uint32_t value = 0;
  };

  Damage draw_bits(Random& random, std::uint64_t among) const;
  void corrupt(const std::vector<Area>& areas, std::uint64_t salt, bool anywhere);
  bool search(const Area& area, std::size_t offset, std::uint64_t salt, Victim& best);
  std::uint64_t stuck_salt() const;

  const Driver& cu_;
  FaultPlan plan_;
  unsigned gpu_;
  UniqueFd log_;
  Owned<CUstream> stream_;
  PinnedBuffer window_;
  Random for_transfers_;
  Random for_memory_;
  std::atomic<std::uint64_t> transfer_faults_ = 0;
  std::atomic<std::uint64_t> memory_faults_ = 0;
  std::once_flag logged_;
};

}  // namespace dscuda::server
