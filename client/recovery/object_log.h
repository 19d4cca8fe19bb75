// The commands that made the job's live objects, and their latest settings: all that a fresh server
// needs besides the contents of memory. It grows with the objects, not with the length of the run.
#pragma once

#include <list>
#include <map>
#include <unordered_map>

#include "client/recovery/stored_command.h"
#include "common/protocol/addresses.h"

namespace dscuda::client {

class ObjectLog {
 public:
  // What a command makes and what it uses, by the call table and the schema.
  struct Names {
    ObjectId created = ObjectId::none;
    std::vector<ObjectId> used;
  };
  static Names names_in(wire::Command::Reader command);

  // `answer` is kept where another server must give the same one.
  void add_object(Command& command, Bytes data, Bytes answer);

  // Gives the command that this one replaces, if there was one.
  std::optional<protocol::Frame> add_setting(Command& command);

  // An object that others were made from stays in the log until they have gone too.
  void release(ObjectId id);

  // Whether releasing it gives back device memory.
  bool holds_memory(ObjectId id) const;

  // For a function or a graph, as a user would know it.
  std::string describe_code(ObjectId id) const;

  // Throws a CudaError if the server cannot be made to have the same objects.
  void rebuild_on(Device& device) const;

 private:
  struct Record {
    protocol::Frame command;
    std::vector<std::byte> data;
    std::vector<std::byte> answer;
    Names names;
    unsigned dependents = 0;
    bool released = false;
    bool holds_memory = false;
  };
  using Records = std::list<Record>;
  using SettingKey = std::pair<ObjectId, std::string>;  // Whose it is, and which.

  void erase_if_unused(ObjectId id);

  Records records_;
  std::unordered_map<ObjectId, Records::iterator> objects_;
  std::map<SettingKey, Records::iterator> settings_;
};

}  // namespace dscuda::client
