#include "client/recovery/journal.h"

#include <algorithm>

namespace dscuda::client {
namespace {

constexpr double kFullEntries = 1 << 18;
constexpr double kFullBytes = 2 * kGiB;

}  // namespace

std::uint64_t Journal::length() const { return segments_.empty() ? 0 : end_ - segments_.front().begin; }

std::uint64_t Journal::bytes() const { return sealed_bytes_ + (sealed_ ? 0 : segments_.back().log.size()); }

double Journal::fullness() const {
  return std::max(static_cast<double>(length()) / kFullEntries, static_cast<double>(bytes()) / kFullBytes);
}

void Journal::add(Command& command, Bytes data, std::shared_ptr<Answer> answer) {
  if (std::exchange(sealed_, false)) {
    // It shares the memory with those before it, and at least half with those after.
    const std::size_t memory = settings_.history_memory;
    segments_.emplace_back(end_, std::min(memory / 2, memory - std::min(memory, sealed_bytes_)),
                           settings_.history_folder);
  }
  Segment& segment = segments_.back();
  scratch_.clear();
  scratch_.append(command.builder());
  const ByteLog::Ref stored = segment.log.append(scratch_.bytes());
  segment.entries.push_back({stored, segment.log.append(data), std::move(answer)});
  ++end_;
}

void Journal::close() {
  drop_before(mark());
  open_ = false;
}

Journal::Position Journal::mark() {
  open_ = true;
  sealed_bytes_ = bytes();
  sealed_ = true;
  return end_;
}

void Journal::drop_before(Position mark) {
  for (; segments_.size() > (sealed_ ? 0 : 1) &&
         segments_.front().begin + segments_.front().entries.size() <= mark;
       segments_.pop_front()) {
    sealed_bytes_ -= segments_.front().log.size();
  }
}

void Journal::for_each(const Visit& visit) const {
  for (const Segment& segment : segments_) {
    Position position = segment.begin;
    for (const Entry& entry : segment.entries) {
      visit(position++, *revive(segment.log.read(entry.command).bytes), segment.log.read(entry.data).bytes,
            entry.answer);
    }
  }
}

}  // namespace dscuda::client
