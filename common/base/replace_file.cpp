#include "common/base/replace_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "common/base/unique_fd.h"

namespace dscuda {

bool replace_file(const std::string& path, std::string_view text, mode_t mode, Durability durability) {
  std::string draft = path + ".XXXXXX";
  UniqueFd file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) return false;
  fchmod(file.get(), mode);  // Some file systems have no modes.
  errno = ENOSPC;            // What a short write means.
  if (::write(file.get(), text.data(), text.size()) == static_cast<ssize_t>(text.size()) &&
      (durability == Durability::eventual || fsync(file.get()) == 0) &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return true;
  }
  const int cause = errno;
  file.reset();
  unlink(draft.c_str());
  errno = cause;
  return false;
}

}  // namespace dscuda
