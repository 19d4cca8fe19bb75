#include <sys/stat.h>

#include "common/keys/roster.h"
#include "tests/support/expectations.h"
#include "tests/support/paths.h"
#include "tests/support/scoped_variable.h"

namespace dscuda::test {
namespace {

class Keys : public testing::Test {
 protected:
  Keys() { write_credentials(written, path); }
  testing::AssertionResult refused(std::string_view why, ErrorKind kind = ErrorKind::failed) {
    return fails([&] { read_credentials(path); }, kind, why);
  }

  TempDir dir;
  std::string path = dir / "user.key";
  Credentials written{Role::user, "guest", random_key(), random_key()};
};

TEST_F(Keys, SurviveAnotherSystemsEditor) {
  std::string text = "\xef\xbb\xbf# mine\r\n";
  for (const char c : read_file(path)) text += c == '\n' ? " \r\n\r\n" : std::string(1, c);
  write_file(path, text);
  const Credentials read = read_credentials(path);
  EXPECT_EQ(read.name, "guest");
  EXPECT_EQ(read.secret, written.secret);
  EXPECT_EQ(read.node_public, written.node_public);
}

TEST_F(Keys, MustBePrivate) {
  chmod(path.c_str(), 0640);
  EXPECT_TRUE(refused("chmod 600"));
}

TEST_F(Keys, EveryTruncationIsRefused) {
  const std::string whole = read_file(path);
  for (std::size_t size = 0; size + 1 < whole.size(); ++size) {
    write_file(path, whole.substr(0, size));
    EXPECT_TRUE(refused(path)) << size;
  }
}

TEST_F(Keys, ANewerFormatIsNamed) {
  write_file(path, "dscuda-credentials 2\nend\n");
  EXPECT_TRUE(refused("format version 2", ErrorKind::unimplemented));
}

TEST_F(Keys, AreFoundByVariableOrAtHome) {
  const ScopedVariable no_xdg("XDG_CONFIG_HOME", std::nullopt);
  const ScopedVariable unnamed("DSCUDA_CREDENTIALS", std::nullopt);
  const ScopedVariable home("HOME", dir.path());
  EXPECT_FALSE(find_client_credentials(Role::user));
  std::filesystem::create_directories(dir / ".config/dscuda");
  write_credentials({Role::admin, "boss"}, dir / ".config/dscuda/admin.key");
  EXPECT_EQ(find_client_credentials(Role::user).value().name, "boss");
  for (const std::string& place : {path, dir.path().string()}) {
    const ScopedVariable named("DSCUDA_CREDENTIALS", place);
    EXPECT_EQ(find_client_credentials(Role::admin).value().name, "guest");
  }
  const ScopedVariable missing("DSCUDA_CREDENTIALS", dir / "missing");
  EXPECT_TRUE(fails([] { find_client_credentials(Role::user); }, ErrorKind::failed, "DSCUDA_CREDENTIALS"));
}

TEST_F(Keys, ARosterNamesItsBadLine) {
  write_roster({written.node_public, {{Role::user, "../x", random_key()}}}, dir / "roster");
  EXPECT_TRUE(fails([&] { read_roster(dir / "roster"); }, ErrorKind::failed, "line 3"));
}

}  // namespace
}  // namespace dscuda::test
