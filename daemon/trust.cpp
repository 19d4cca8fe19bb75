#include "daemon/trust.h"

#include <fmt/core.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "common/base/error.h"
#include "daemon/log.h"

namespace dscuda::daemon {
namespace {

std::array<std::int64_t, 4> stamp_of(const std::string& path) {
  struct stat status {};
  stat(path.c_str(), &status);
  return {static_cast<std::int64_t>(status.st_ino), status.st_size, status.st_ctim.tv_sec,
          status.st_ctim.tv_nsec};
}

}  // namespace

Trust::Trust(const std::string& credentials_dir) {
  if (credentials_dir.empty()) {
    const passwd* account = getpwuid(geteuid());
    owner_ = {Role::admin, account ? account->pw_name : std::to_string(geteuid())};
    return;
  }
  try {
    node_ = read_credentials(credentials_dir + "/" + kNodeKeyFile);
    if (node_->role != Role::node || public_key_of(node_->secret) != node_->node_public) {
      throw Error(ErrorKind::failed, node_->path + " is not a node's key");
    }
    roster_path_ = credentials_dir + "/" + kRosterFile;
    roster_stamp_ = stamp_of(roster_path_);
    roster_ = read_own_roster();
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}. --credentials needs a directory with the {} and {} that "
                                          "dscudactl keygen wrote",
                                          error.what(), kNodeKeyFile, kRosterFile));
  }
}

std::optional<Member> Trust::identify(const Key& public_key) {
  if (!node_) return owner_;
  refresh();
  if (!roster_) return std::nullopt;
  for (const Member& member : roster_->members) {
    if (member.public_key == public_key) return member;
  }
  return std::nullopt;
}

bool Trust::is_revoked(const Key& public_key) { return !identify(public_key) && roster_; }

Roster Trust::read_own_roster() const {
  Roster roster = read_roster(roster_path_);
  if (roster.node_public != node_->node_public) {
    throw Error(ErrorKind::failed,
                fmt::format("{} and {} are of different clusters", roster_path_, node_->path));
  }
  return roster;
}

void Trust::refresh() {
  const auto stamp = stamp_of(roster_path_);
  if (roster_ && stamp == roster_stamp_) return;
  const bool changed = std::exchange(roster_stamp_, stamp) != stamp;
  try {
    roster_ = read_own_roster();
    log_info(fmt::format("the roster now has {} members", roster_->members.size()));
  } catch (const Error& error) {
    roster_.reset();
    if (changed) log_error(fmt::format("{}. All requests are refused until then", error.what()));
  }
}

}  // namespace dscuda::daemon
