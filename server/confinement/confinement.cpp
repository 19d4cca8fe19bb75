#include "server/confinement/confinement.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>

#include <cstdlib>

#include "common/base/error.h"
#include "server/confinement/needed_files.h"
#include "server/confinement/system_calls.h"

namespace dscuda::server {

using enum sharing::Confinement;

Confinement::Confinement(sharing::Confinement level, UniqueFd module_caches, UniqueFd driver_cache)
    : level_(level), driver_cache_(std::move(driver_cache)) {
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (guards_files(level)) {
    attempt([&] { restrict_files(module_caches); });
  } else if (level == processes && landlock_version() >= kLandlockWithScopes) {
    attempt([] { Ruleset::for_processes().enforce(); });
  }
}

void Confinement::restrict_files(const UniqueFd& module_caches) {
  if (landlock_version() == 0)
    throw Error(ErrorKind::unimplemented,
                "this kernel has no Landlock, so the donor's files are not guarded");
  Ruleset rules = Ruleset::for_files_and_processes();
  Ruleset job_rules = Ruleset::for_files();  // A second scope could stop signals between our own threads.
  for (const auto& [path, use] : needed_files()) {
    UniqueFd file(::open(path.c_str(), O_PATH | O_CLOEXEC));
    if (!file) continue;
    rules.allow(file.get(), use);
    job_rules.allow(file.get(), use);
    // A rule is for an inode, and these two make a new one for a name that has left the kernel's cache.
    if (path.string().starts_with("/proc/") || path.string().starts_with("/sys/"))
      pinned_.push_back(std::move(file));
  }
  rules.allow(module_caches.get(), FileUse::manage);
  rules.allow(driver_cache_.get(), FileUse::manage);
  job_rules.allow(driver_cache_.get(), FileUse::manage);
  rules.enforce();
  job_rules_ = std::move(job_rules);

  // Not the donor's own ~/.nv, from which the donor's programs load code.
  const std::string cache = fmt::format("/proc/self/fd/{}", driver_cache_.get());
  for (const char* variable : {"CUDA_CACHE_PATH", "TMPDIR"}) setenv(variable, cache.c_str(), 1);
}

void Confinement::restrict_calls() {
  if (level_ == off) return;
  attempt([&] {
    forbid_calls_on_others();
    if (guards_files(level_)) allow_only_serving_calls();
  });
}

void Confinement::keep_only(const std::string& module_cache) {
  if (!job_rules_) return;
  attempt([&] {
    const UniqueFd folder(::open(module_cache.c_str(), O_PATH | O_CLOEXEC));
    if (folder) job_rules_->allow(folder.get(), FileUse::manage);
    job_rules_->enforce();
  });
  job_rules_.reset();
}

void Confinement::attempt(const std::function<void()>& step) try { step(); } catch (const Error& error) {
  if (level_ == required) {
    throw Error(
        ErrorKind::failed,
        fmt::format("cannot confine the server: {}. To do without, use --confinement auto", error.what()));
  }
  shortfalls_ += fmt::format("{}{}", shortfalls_.empty() ? "" : "; ", error.what());
}

std::string Confinement::summary() const {
  if (level_ == off) return "not confined";
  if (!shortfalls_.empty()) return "NOT FULLY CONFINED: " + shortfalls_;
  if (level_ == processes)
    return "kept from other processes, but not from files. For that, use --confinement auto";
  return fmt::format("confined by seccomp and Landlock {}", landlock_version());
}

}  // namespace dscuda::server
