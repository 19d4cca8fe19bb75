// The program knows a module variable by one server's address for it. The others translate that
// address where they can see it, in a launch's arguments.
#pragma once

#include <cstring>
#include <map>
#include <vector>

#include "server/memory.h"

namespace dscuda::server {

class Aliases {
 public:
  // Replaces any that it overlaps, since their modules must be gone.
  void add(ObjectId id, const Variable& variable, std::uint64_t alias) {
    require(alias != 0 && alias <= UINT64_MAX - variable.bytes);
    std::erase_if(by_alias_, [&](const auto& other) {
      return other.first < alias + variable.bytes && alias < other.first + other.second.variable.bytes;
    });
    by_alias_[alias] = {id, variable};
  }

  void release(ObjectId id) {
    std::erase_if(by_alias_, [&](const auto& alias) { return alias.second.id == id; });
  }

  // Valid until the next call.
  Bytes translate(Bytes arguments) {
    if (by_alias_.empty()) return arguments;
    translated_.assign(arguments.begin(), arguments.end());
    for (std::size_t at = 0; at + 8 <= translated_.size(); at += 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, &translated_[at], 8);
      const auto after = by_alias_.upper_bound(word);
      if (after == by_alias_.begin()) continue;
      const auto& [alias, target] = *std::prev(after);
      if (word - alias > target.variable.bytes) continue;
      word = target.variable.address + (word - alias);
      std::memcpy(&translated_[at], &word, 8);
    }
    return translated_;
  }

 private:
  struct Target {
    ObjectId id;
    Variable variable;
  };

  std::map<std::uint64_t, Target> by_alias_;
  std::vector<std::byte> translated_;
};

}  // namespace dscuda::server
