// The secret by which a node, an admin or a user is known in one cluster.
//
// All nodes share one CURVE key pair, so a client needs one public key however many nodes join. What
// a client may do is decided by the nodes' roster; the role and name in its own file are only labels.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/keys/key.h"

namespace dscuda {

enum class Role { node, admin, user };

std::string_view role_name(Role role);
std::optional<Role> role_from_name(std::string_view name);

// Up to 32 letters, digits, '.', '_' and '-', led by a letter or digit: safe as a file name.
bool is_member_name(std::string_view name);

struct Credentials {
  Role role = Role::user;
  std::string name;
  Key secret{};
  Key node_public{};
  std::string path;  // Where they were read from.
};

// Refuses a file that others can read.
Credentials read_credentials(const std::string& path);
void write_credentials(const Credentials& credentials, const std::string& path);

// $XDG_CONFIG_HOME/dscuda or ~/.config/dscuda. Empty when there is no home.
std::string default_credentials_dir();

// DSCUDA_CREDENTIALS names a file or a directory; without it, the default directory is searched. In
// a directory, user.key and admin.key are tried, the `preferred` role first.
std::optional<Credentials> find_client_credentials(Role preferred);

}  // namespace dscuda
