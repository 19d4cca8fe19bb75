#include "server/state/aliases.h"

#include <fmt/core.h>

#include <cstring>

namespace dscuda::server {
namespace {

constexpr std::size_t kWord = sizeof(std::uint64_t);

// The bits of a change's mask for the word at `at`.
std::uint16_t bits_of_word(std::size_t at) { return 0xff << at % 16; }

bool changes_word(const mirror::PageChange& change, std::size_t at) {
  return (change.mask[at / 16] & bits_of_word(at)) != 0;
}

}  // namespace

void Aliases::add(ObjectId id, const Variable& variable, std::uint64_t alias) {
  const auto size = [](const Variable& of) { return std::max<std::uint64_t>(of.bytes, 1); };
  require(alias != 0 && alias <= UINT64_MAX - size(variable));
  for (auto other = by_alias_.lower_bound(alias + size(variable)); other != by_alias_.begin();) {
    --other;
    if (other->first + size(other->second.variable) <= alias) break;
    if (other->second.id == id) continue;
    throw CudaError(CUDA_ERROR_ALREADY_MAPPED,
                    fmt::format("the program already knows another variable or texture by the address {:#x}, "
                                "from an earlier server. Run the program again",
                                alias));
  }
  release(id);
  by_alias_[alias] = {id, variable};
  by_id_[id] = alias;
  if (alias == variable.address) return;
  ++differing_;
  lowest_ = std::min(lowest_, alias);
  highest_ = std::max(highest_, alias);
}

void Aliases::release(ObjectId id) {
  translated_words_.erase(translated_words_.lower_bound({raw(id), 0}),
                          translated_words_.upper_bound({raw(id), UINT64_MAX}));
  const auto known = by_id_.extract(id);
  if (known.empty()) return;
  if (by_alias_.extract(known.mapped()).mapped().variable.address != known.mapped()) --differing_;
}

Bytes Aliases::translate_copy(Bytes arguments) {
  translated_.assign(arguments.begin(), arguments.end());
  for (std::size_t at = 0; at + kWord <= translated_.size(); at += kWord) {
    std::uint64_t word = 0;
    std::memcpy(&word, &translated_[at], kWord);
    const auto after = by_alias_.upper_bound(word);
    if (after == by_alias_.begin()) continue;
    const auto& [alias, target] = *std::prev(after);
    if (word - alias > target.variable.bytes) continue;
    word = target.variable.address + (word - alias);
    std::memcpy(&translated_[at], &word, kWord);
  }
  return translated_;
}

inline bool Aliases::translate_exact(void* word) const {
  std::uint64_t value = 0;
  std::memcpy(&value, word, kWord);
  if (value - lowest_ > highest_ - lowest_) return false;
  const auto found = by_alias_.find(value);
  if (found == by_alias_.end() || found->second.variable.address == value) return false;
  std::memcpy(word, &found->second.variable.address, kWord);
  return true;
}

void Aliases::translate_upload(MutableBytes data, std::uint64_t destination) const {
  if (differing_ == 0) return;
  for (std::size_t at = -destination % kWord; at + kWord <= data.size(); at += kWord)
    translate_exact(&data[at]);
}

void Aliases::widen(mirror::PageChange& change) {
  auto word = translated_words_.lower_bound({change.mirror, change.offset});
  while (word != translated_words_.end() && word->first == change.mirror &&
         word->second - change.offset < mirror::kPageBytes) {
    const std::size_t at = word->second - change.offset;
    if (changes_word(change, at)) {
      change.mask[at / 16] |= bits_of_word(at);
      word = translated_words_.erase(word);
    } else {
      ++word;
    }
  }
}

void Aliases::translate_merged(std::span<mirror::PageChange> changes) {
  if (differing_ == 0 && translated_words_.empty()) return;
  for (mirror::PageChange& change : changes) {
    widen(change);
    for (std::size_t at = 0; differing_ > 0 && at < mirror::kPageBytes; at += kWord) {
      if (!changes_word(change, at) || !translate_exact(&change.data[at])) continue;
      change.mask[at / 16] |= bits_of_word(at);
      translated_words_.emplace(change.mirror, change.offset + at);
    }
  }
}

void Aliases::widen_collected(std::span<mirror::PageChange> changes) {
  if (translated_words_.empty()) return;
  for (mirror::PageChange& change : changes) widen(change);
}

}  // namespace dscuda::server
