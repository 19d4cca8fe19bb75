// The program knows a module variable by one server's address for it. The others translate that address
// where they can see it (AliasVariable). Where no alias differs from this server's address, that is free.
#pragma once

#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "common/mirror/page_change.h"
#include "server/memory.h"

namespace dscuda::server {

class Aliases {
 public:
  // Replaces the id's own alias. Fails if it overlaps another's, since a word would then have two meanings.
  void add(ObjectId id, const Variable& variable, std::uint64_t alias);

  // For every release, of any kind of object.
  void release(ObjectId id);

  // For a launch's arguments. Valid until the next call.
  Bytes translate(Bytes arguments) { return differing_ == 0 ? arguments : translate_copy(arguments); }

  // For data on its way to `destination`, by which its words are aligned. Transfers::upload calls it.
  void translate_upload(MutableBytes data, std::uint64_t destination) const;

  // For mergeChanges, before the changes are applied.
  void translate_merged(std::span<mirror::PageChange> changes);

  // For collectChanges, before the changes are sent or digested. Host and device disagree about the bytes of
  // a translated word, so when either changes some of them, all must travel.
  void widen_collected(std::span<mirror::PageChange> changes);

 private:
  struct Target {
    ObjectId id;
    Variable variable;
  };

  Bytes translate_copy(Bytes arguments);
  bool translate_exact(void* word) const;
  void widen(mirror::PageChange& change);

  std::map<std::uint64_t, Target> by_alias_;
  std::unordered_map<ObjectId, std::uint64_t> by_id_;
  std::size_t differing_ = 0;
  std::uint64_t lowest_ = UINT64_MAX;  // All aliases that differ start within these.
  std::uint64_t highest_ = 0;
  std::set<std::pair<std::uint64_t, std::uint64_t>> translated_words_;  // Mirror and offset.
  std::vector<std::byte> translated_;
};

}  // namespace dscuda::server
