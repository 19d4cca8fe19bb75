// `keygen`: keeps a cluster's directory.
//
//   node.key, roster     what each node needs
//   user.key, admin.key  the founder's own keys, where clients look for them
//   members/NAME.key     keys to hand to others
#include <fcntl.h>
#include <fmt/core.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "common/base/unique_fd.h"
#include "common/keys/roster.h"
#include "common/servers/text_file.h"
#include "daemon/ctl/command.h"
#include "daemon/ctl/table.h"
#include "daemon/system_error.h"

namespace dscuda::ctl {
namespace {

namespace fs = std::filesystem;

void make_private_directory(const fs::path& path) {
  std::error_code error;
  if (fs::create_directories(path, error)) chmod(path.c_str(), 0700);
  if (!error) return;
  errno = error.value();
  daemon::throw_system_error("create " + printable(path.native()), "Name another directory with --dir");
}

// Two edits at once must not lose one of them, least of all a revocation.
UniqueFd lock(const fs::path& dir) {
  UniqueFd fd(::open(dir.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!fd || flock(fd.get(), LOCK_EX) != 0) daemon::throw_system_error("lock " + printable(dir.native()));
  return fd;
}

void enrol(Roster& roster, Role role, const std::string& name, const fs::path& key_path) {
  const Credentials credentials{role, name, random_key(), roster.node_public};
  write_credentials(credentials, key_path);
  roster.members.push_back({role, name, public_key_of(credentials.secret)});
}

std::string founder_name() {
  const passwd* account = getpwuid(geteuid());
  const std::string name = account ? account->pw_name : "";
  return is_member_name(name) && name != "admin" ? name : "user";
}

void create_cluster(const fs::path& dir) {
  make_private_directory(dir);
  const UniqueFd held = lock(dir);
  for (const char* file : {kNodeKeyFile, kRosterFile, "user.key", "admin.key"}) {
    if (!fs::exists(dir / file)) continue;
    throw Error(ErrorKind::failed,
                fmt::format("{} exists, and keys are never replaced. Add a member with --add-user NAME, or "
                            "make another cluster with --dir DIR",
                            printable((dir / file).native())));
  }
  const Key secret = random_key();
  Roster roster{public_key_of(secret)};
  write_credentials({Role::node, "node", secret, roster.node_public}, dir / kNodeKeyFile);
  enrol(roster, Role::admin, "admin", dir / "admin.key");
  enrol(roster, Role::user, founder_name(), dir / "user.key");
  write_roster(roster, dir / kRosterFile);
  fmt::print(R"(Made a cluster in {0}
  node.key, roster  copy both to each GPU machine, and start: dscudad --credentials DIR
  user.key          runs jobs; a client looks for it in ~/.config/dscuda or DSCUDA_CREDENTIALS
  admin.key         also sees, moves and ends everyone's jobs, and drains nodes
)",
             dir.native());
}

auto find_member(Roster& roster, const std::string& name) {
  return std::find_if(roster.members.begin(), roster.members.end(),
                      [&](const Member& member) { return member.name == name; });
}

void add_member(const fs::path& dir, Roster roster, Role role, const std::string& name) {
  if (!is_member_name(name)) {
    throw UsageError(
        fmt::format("'{}' is not a name: use up to 32 letters, digits, '.', '_' and '-', "
                    "starting with a letter or digit",
                    printable(name, 64)));
  }
  if (find_member(roster, name) != roster.members.end()) {
    throw Error(ErrorKind::failed,
                fmt::format("{0} is a member already. For a new key, first: --revoke {0}", name));
  }
  make_private_directory(dir / "members");
  const fs::path key_path = dir / "members" / (name + ".key");
  enrol(roster, role, name, key_path);
  write_roster(roster, dir / kRosterFile);
  fmt::print("Added {}. Give them {} to save as ~/.config/dscuda/{}.key\n", name, key_path.native(),
             role_name(role));
}

void revoke_member(const fs::path& dir, Roster roster, const std::string& name) {
  if (std::erase_if(roster.members, [&](const Member& member) { return member.name == name; }) == 0) {
    throw Error(ErrorKind::failed,
                fmt::format("'{}' is not a member. Try: dscudactl keygen --list", printable(name, 64)));
  }
  write_roster(roster, dir / kRosterFile);
  fmt::print("Revoked {}\n", name);
}

void list_members(const Roster& roster) {
  Table table{{"NAME", "ROLE", "PUBLIC KEY"}};
  for (const Member& member : roster.members) {
    table.push_back({member.name, std::string(role_name(member.role)), to_hex(member.public_key)});
  }
  print_table(table);
}

}  // namespace

int keygen(const Invocation& invocation) {
  auto actions = invocation.flags;
  const auto named_dir = actions.extract("dir");
  const fs::path dir = named_dir ? named_dir.mapped() : default_credentials_dir();
  if (dir.empty()) throw UsageError("name a directory with --dir");
  if (actions.size() > 1) throw UsageError("give only one of --add-user, --add-admin, --revoke and --list");
  if (actions.empty()) {
    create_cluster(dir);
    return kSuccess;
  }
  if (!fs::exists(dir / kRosterFile)) {
    throw Error(ErrorKind::failed, fmt::format("{} holds no cluster. Make one with dscudactl keygen, or name "
                                               "its directory with --dir",
                                               printable(dir.native())));
  }
  const UniqueFd held = lock(dir);
  const Roster roster = read_roster(dir / kRosterFile);
  const auto& [action, name] = *actions.begin();
  if (action == "list") {
    list_members(roster);
    return kSuccess;
  }
  if (action == "revoke") {
    revoke_member(dir, roster, name);
  } else {
    add_member(dir, roster, action == "add-admin" ? Role::admin : Role::user, name);
  }
  fmt::print("Copy {} to each node that has its own copy; running daemons notice by themselves\n",
             (dir / kRosterFile).native());
  return kSuccess;
}

}  // namespace dscuda::ctl
