#include "common/keys/roster.h"

#include <fmt/core.h>

#include "common/keys/key_file.h"

namespace dscuda {
namespace {

constexpr std::string_view kFormat = "dscuda-roster";

Member parse_member(const KeyFileLine& line, const std::string& path) {
  if (line.words.size() == 3) {
    const auto role = role_from_name(line.words[0]);
    const auto key = key_from_hex(line.words[2]);
    if (role && key && is_member_name(line.words[1])) return {*role, line.words[1], *key};
  }
  reject_key_file(path, fmt::format("line {} is not 'ROLE NAME KEY'", line.number));
}

}  // namespace

Roster read_roster(const std::string& path) {
  Roster roster;
  unsigned nodes = 0;
  for (const KeyFileLine& line : read_key_file(path, kFormat)) {
    Member member = parse_member(line, path);
    if (member.role == Role::node) {
      roster.node_public = member.public_key;
      ++nodes;
    } else {
      roster.members.push_back(std::move(member));
    }
  }
  if (nodes != 1) reject_key_file(path, "it must have exactly one 'node' line");
  return roster;
}

void write_roster(const Roster& roster, const std::string& path) {
  std::string body = fmt::format("node node {}\n", to_hex(roster.node_public));
  for (const Member& member : roster.members) {
    body += fmt::format("{} {} {}\n", role_name(member.role), member.name, to_hex(member.public_key));
  }
  write_key_file(path, kFormat, body);
}

}  // namespace dscuda
