// The commands that made the job's live objects, and their latest settings: all that a fresh server
// needs besides the contents of memory. It grows with the objects, not with the length of the run.
#pragma once

#include <map>
#include <unordered_map>

#include "client/recovery/object_commands.h"

namespace dscuda::client {

class ObjectLog {
 public:
  struct Record {
    protocol::Frame command;
    std::vector<std::byte> data;
    Names names;
    std::vector<std::shared_ptr<const Record>> settings_then;  // For a graph: those of its functions.
    bool is_memory = false;                                    // Others may need it, by address alone.
    bool holds_memory = false;
  };

  struct Entry {
    std::shared_ptr<const Record> record;
    unsigned dependents = 0;
    bool released = false;
  };

  // By order of arrival. A copy shares the records, and stays as it is.
  using Entries = std::map<std::uint64_t, Entry>;

  void add_object(Command& command, Bytes data);

  // Gives the command that this one replaces, if there was one.
  std::optional<protocol::Frame> add_setting(Command& command);

  // An object that others were made from stays in the log until they have gone too.
  void release(ObjectId id);

  // Whether releasing it gives back device memory.
  bool holds_memory(ObjectId id) const;

  // For a function or a graph, as a user would know it.
  std::string describe_code(ObjectId id) const;

  const Entries& entries() const { return entries_; }
  std::uint64_t version() const { return version_; }  // Grows with each change.

 private:
  using SettingKey = std::pair<ObjectId, std::string>;  // Whose it is, and which.

  Entries::iterator append(Record record);
  void erase_if_unused(ObjectId id);

  Entries entries_;
  std::uint64_t version_ = 0;
  std::unordered_map<ObjectId, Entries::iterator> objects_;
  std::map<SettingKey, Entries::iterator> settings_;
};

}  // namespace dscuda::client
