#include "common/keys/credentials.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cstdlib>

#include "common/base/error.h"
#include "common/keys/key_file.h"
#include "common/servers/text_file.h"

namespace dscuda {
namespace {

constexpr std::string_view kFormat = "dscuda-credentials";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::optional<std::string> key_in(const std::string& dir, Role preferred) {
  for (const Role role : {preferred, Role::user, Role::admin}) {
    std::string path = fmt::format("{}/{}.key", dir, role_name(role));
    if (struct stat status; stat(path.c_str(), &status) == 0) return path;
  }
  return std::nullopt;
}

std::optional<std::string> client_key_path(Role preferred) {
  std::string named = variable("DSCUDA_CREDENTIALS");
  if (named.empty()) {
    const std::string dir = default_credentials_dir();
    return dir.empty() ? std::nullopt : key_in(dir, preferred);
  }
  struct stat status;
  if (stat(named.c_str(), &status) == 0) {
    if (!S_ISDIR(status.st_mode)) return named;
    if (auto path = key_in(named, preferred)) return path;
  }
  throw Error(ErrorKind::failed,
              fmt::format("DSCUDA_CREDENTIALS names {}, which is neither a key file nor a directory with "
                          "user.key or admin.key. Correct or unset it",
                          printable(named)));
}

}  // namespace

std::string_view role_name(Role role) {
  return role == Role::node ? "node" : role == Role::admin ? "admin" : "user";
}

std::optional<Role> role_from_name(std::string_view name) {
  for (const Role role : {Role::node, Role::admin, Role::user}) {
    if (name == role_name(role)) return role;
  }
  return std::nullopt;
}

bool is_member_name(std::string_view name) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
  return !name.empty() && name.size() <= 32 && name.find_first_not_of(kAllowed) == std::string_view::npos &&
         name.find_first_of("._-") != 0;
}

Credentials read_credentials(const std::string& path) {
  const std::vector<KeyFileLine> lines = read_key_file(path, kFormat);
  if (struct stat status; stat(path.c_str(), &status) == 0 && (status.st_mode & 077) != 0) {
    throw Error(
        ErrorKind::failed,
        fmt::format("{0} holds a secret but is open to other users. Try: chmod 600 {0}", printable(path)));
  }
  const auto field = [&](std::string_view name) -> std::string {
    for (const KeyFileLine& line : lines) {
      if (line.words.size() == 2 && line.words[0] == name) return line.words[1];
    }
    reject_key_file(path, fmt::format("it has no '{}' line", name));
  };
  const auto role = role_from_name(field("role"));
  const auto secret = key_from_hex(field("secret"));
  const auto node_public = key_from_hex(field("node-public"));
  if (!role || !is_member_name(field("name"))) reject_key_file(path, "its role or name is damaged");
  if (!secret || !node_public) reject_key_file(path, "a key in it is damaged");
  return {*role, field("name"), *secret, *node_public, path};
}

void write_credentials(const Credentials& credentials, const std::string& path) {
  write_key_file(path, kFormat,
                 fmt::format("role {}\nname {}\nsecret {}\nnode-public {}\n", role_name(credentials.role),
                             credentials.name, to_hex(credentials.secret), to_hex(credentials.node_public)));
}

std::string default_credentials_dir() {
  if (const std::string config = variable("XDG_CONFIG_HOME"); !config.empty()) return config + "/dscuda";
  const std::string home = variable("HOME");
  return home.empty() ? home : home + "/.config/dscuda";
}

std::optional<Credentials> find_client_credentials(Role preferred) {
  const auto path = client_key_path(preferred);
  if (!path) return std::nullopt;
  Credentials credentials = read_credentials(*path);
  if (credentials.role == Role::node) {
    throw Error(ErrorKind::failed,
                fmt::format("{} is a node's key, and a client needs a user's or an admin's. Try: dscudactl "
                            "keygen --add-user NAME",
                            printable(*path)));
  }
  return credentials;
}

}  // namespace dscuda
