#include "server/faults.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "common/digest/digest.h"

namespace dscuda::server {
namespace {

constexpr std::size_t kWindowBytes = 2 * kMiB;  // Of a larger mapping, one window is searched.
constexpr std::size_t kSearchBytes = 16 * kMiB;
constexpr unsigned kWindowTries = 4;

bool happens(std::mt19937_64& random, double chance) {
  return static_cast<double>(random() >> 11) * 0x1p-53 < chance;
}

template <class T>
MutableBytes writable_bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

}  // namespace

Faults::Faults(const Backend& backend, const FaultPlan& plan, unsigned gpu)
    : cu_(backend.driver()),
      plan_(plan),
      gpu_(gpu),
      log_(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)),
      stream_(make_side_stream(cu_)),
      window_(cu_, kWindowBytes) {
  reseed(0);
}

std::string Faults::warning() const {
  return fmt::format(
      "dscuda: WARNING: the server INJECTS FAULTS into GPU {} ({}), so results without replicas will be "
      "wrong. For real work, restart dscudad without --inject-faults\n",
      gpu_, plan_.text());
}

void Faults::reseed(std::uint32_t replica) {
  const auto seeded = [&](unsigned kind) {
    std::seed_seq seeds{static_cast<unsigned>(plan_.seed), static_cast<unsigned>(plan_.seed >> 32), replica,
                        gpu_, kind};
    return Random(seeds);
  };
  for_transfers_ = seeded(0);
  for_memory_ = seeded(1);
}

Damage Faults::draw_bits(Random& random, std::uint64_t among) const {
  Damage damage;
  const std::uint64_t count = std::min(1 + random() % plan_.bits, among);
  while (damage.bits.size() < count) {
    const std::uint64_t bit = random() % among;
    if (std::count(damage.bits.begin(), damage.bits.end(), bit) == 0) damage.bits.push_back(bit);
  }
  return damage;
}

Damage Faults::for_reply(std::size_t bytes) {
  if (bytes == 0 || !happens(for_transfers_, plan_.transfer)) return {};
  ++transfer_faults_;
  return draw_bits(for_transfers_, 8 * bytes);
}

void Faults::damage_changes(MutableBytes changes) {
  if (changes.empty() || !happens(for_transfers_, plan_.transfer)) return;
  ++transfer_faults_;
  auto& change = reinterpret_cast<mirror::PageChange*>(
      changes.data())[for_transfers_() % (changes.size() / sizeof(mirror::PageChange))];
  std::vector<unsigned> changed;
  for (unsigned i = 0; i < mirror::kPageBytes; ++i) {
    if ((change.mask[i / 16] >> i % 16 & 1) != 0) changed.push_back(i);
  }
  for (const std::uint64_t bit : draw_bits(for_transfers_, 8 * changed.size()).bits) {
    change.data[changed[bit / 8]] ^= 1U << bit % 8;
  }
}

// A bad GPU is the same whichever replica it serves.
std::uint64_t Faults::stuck_salt() const { return digest::of_word(plan_.seed | 1ULL << 63, gpu_); }

void Faults::after_launch(CUstream stream, const Memory& memory, const Objects& objects) {
  const bool transient = happens(for_memory_, plan_.memory);
  if (!transient && !plan_.stuck) return;
  // A kernel's failure stays, and is the next synchronization's to report.
  if ((plan_.stuck ? cu_.cuCtxSynchronize() : cu_.cuStreamSynchronize(stream)) != CUDA_SUCCESS) return;

  std::vector<Area> areas;
  for (const ObjectId id : objects.ids_of(Kind::variable)) {
    const auto* variable = objects.get<const Variable*>(id, Kind::variable);
    areas.push_back({raw(id), variable->address, variable->bytes});
  }
  for (const auto& [start, end] : memory.mapped()) areas.push_back({start, start, end - start});
  if (plan_.stuck) corrupt(areas, stuck_salt(), false);
  if (transient) {
    std::shuffle(areas.begin(), areas.end(), for_memory_);
    corrupt(areas, for_memory_(), true);
  }
}

// The victim is the non-zero word with the highest hash of salt, place and value. That is a fair draw
// for a random salt. For a fixed one it depends on the state alone, and not on how much empty memory
// there is beside it.
void Faults::corrupt(const std::vector<Area>& areas, std::uint64_t salt, bool anywhere) {
  Victim victim;
  std::size_t searched = 0;
  for (auto area = areas.begin(); area != areas.end() && searched < kSearchBytes; ++area) {
    const std::size_t windows = round_up(area->bytes, kWindowBytes) / kWindowBytes;
    bool live = false;
    for (unsigned i = 0; anywhere && windows > 1 && i < kWindowTries && !live; ++i) {
      live = search(*area, for_memory_() % windows * kWindowBytes, salt, victim);
    }
    if (live || search(*area, 0, salt, victim)) searched += std::min(area->bytes, kWindowBytes);
  }
  if (victim.address == 0) return;

  Random random(victim.rank);
  draw_bits(random, 32).apply(writable_bytes_of(victim.value));
  check(cu_.cuMemcpyHtoDAsync(victim.address, &victim.value, sizeof victim.value, stream_.get()));
  check(cu_.cuStreamSynchronize(stream_.get()));
  ++memory_faults_;
}

bool Faults::search(const Area& area, std::size_t offset, std::uint64_t salt, Victim& best) {
  auto* words = reinterpret_cast<std::uint32_t*>(window_.bytes().data());
  const std::size_t count = std::min(area.bytes - offset, kWindowBytes) / 4;
  if (count == 0) return false;
  check(cu_.cuMemcpyDtoHAsync(words, area.address + offset, 4 * count, stream_.get()));
  check(cu_.cuStreamSynchronize(stream_.get()));
  bool live = false;
  for (std::size_t i = 0; i < count; ++i) {
    if (words[i] == 0) continue;
    live = true;
    const std::size_t at = offset + 4 * i;
    const std::uint64_t rank = digest::of_word(words[i], digest::of_word(area.name + at, salt));
    if (rank >= best.rank) best = {rank, area.address + at, words[i]};
  }
  return live;
}

void Faults::after_self_test(std::uint64_t& result) {
  const bool transient = happens(for_memory_, plan_.memory);
  if (!transient && !plan_.stuck) return;
  Random same_every_time(stuck_salt());
  draw_bits(transient ? for_memory_ : same_every_time, 64).apply(writable_bytes_of(result));
  ++memory_faults_;
}

void Faults::log_totals() {
  std::call_once(logged_, [&] {
    const std::string line =
        fmt::format("dscudasvr: GPU {}: injected {} transfer faults and {} memory faults\n", gpu_,
                    transfer_faults_.load(), memory_faults_.load());
    [[maybe_unused]] const ssize_t written = write(log_.get(), line.data(), line.size());
  });
}

}  // namespace dscuda::server
