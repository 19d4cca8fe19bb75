// Who may use a cluster. The roster holds public keys only, and each node has a copy; to revoke a
// key is to remove its line.
#pragma once

#include <string>
#include <vector>

#include "common/keys/credentials.h"

namespace dscuda {

// The files of a node's credentials directory.
constexpr const char* kNodeKeyFile = "node.key";
constexpr const char* kRosterFile = "roster";

struct Member {
  Role role = Role::user;
  std::string name;
  Key public_key{};
};

struct Roster {
  Key node_public{};
  std::vector<Member> members;
};

Roster read_roster(const std::string& path);
void write_roster(const Roster& roster, const std::string& path);

}  // namespace dscuda
