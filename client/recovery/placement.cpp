#include "client/recovery/placement.h"

#include <fmt/core.h>

#include <algorithm>

#include "client/recovery/compatibility.h"
#include "common/base/error.h"
#include "common/control/daemon_client.h"
#include "common/discovery/discover.h"

namespace dscuda::client {
namespace {

constexpr std::size_t kMaxReasons = 8;

}  // namespace

Site site_on(const NodeStatus& node, const ServerName& name) {
  if (name.gpu >= node.gpus.size()) {
    throw Error(ErrorKind::failed,
                fmt::format("there is no {}: that node has {} GPU(s), numbered from 0. Try: dscudactl nodes",
                            name.text(), node.gpus.size()));
  }
  return {name, node.gpus[name.gpu],
          fmt::format("{}:{}", to_hex(std::as_bytes(std::span(node.id))), name.gpu)};
}

class Placement::Attempts {
 public:
  Attempts(Placement& placement, const Search& search, const Prepare& prepare)
      : placement_(placement), search_(search), prepare_(prepare) {}

  HomePtr run() {
    if (search_.only) return first_of({*search_.only}, false);
    if (HomePtr home = first_of(placement_.spares_, true)) return home;
    if (HomePtr home = first_of(search_.hints, true)) return home;
    if (HomePtr home = first_of(discovered(), true)) return home;
    if (search_.may_return && search_.leaving) {
      if (HomePtr home = first_of(std::exchange(on_lost_node_, {}), true, true)) return home;
      if (HomePtr home = first_of({search_.leaving->name}, false)) return home;
    }
    return first_of(std::exchange(in_use_, {}), false);
  }

  std::string reasons() const {
    return failures_ > 0 ? reasons_ : "no other GPU is known. Name one in DSCUDA_SERVER_SPARE";
  }

 private:
  std::vector<ServerName> discovered() {
    try {
      return discovery::best_first(discovery::discover(find_client_credentials(Role::user)));
    } catch (const Error& error) {
      note(error.what());
      return {};
    }
  }

  bool is_on_lost_node(const ServerName& name) const {
    return search_.may_return && search_.leaving && name.host == search_.leaving->name.host &&
           name.port == search_.leaving->name.port;
  }

  // If `choosy`, it leaves some for later.
  HomePtr first_of(const std::vector<ServerName>& names, bool choosy, bool also_lost_node = false) {
    for (const ServerName& name : names) {
      if (name.is_auto() || (choosy && search_.leaving && name == search_.leaving->name)) continue;
      if (choosy && !also_lost_node && is_on_lost_node(name)) {  // It may take seconds not to answer.
        on_lost_node_.push_back(name);
        continue;
      }
      try {
        if (HomePtr home = attempt(name, choosy)) return home;
      } catch (const CudaError& error) {
        note(fmt::format("{} cannot take it: {}", name.text(), error.what()));
      } catch (const Error& error) {
        note(error.what());
      }
    }
    return nullptr;
  }

  HomePtr attempt(const ServerName& name, bool choosy) {
    if (!unreachable_.insert({name.host, name.port}).second) return nullptr;
    const NodeStatus node = DaemonClient(name, find_client_credentials(Role::user)).describe();
    unreachable_.erase({name.host, name.port});

    const Site site = site_on(node, name);
    const std::string& key = site.gpu_key;
    if (!search_.only && placement_.shunned(key))
      throw CudaError(CUDA_ERROR_ECC_UNCORRECTABLE, "it has given wrong results");
    if (search_.passed_over.contains(key)) return nullptr;
    if (choosy && search_.leaving && key == search_.leaving->gpu_key) return nullptr;
    if (choosy && placement_.in_use(key)) {
      if (search_.needs.has_siblings)
        throw CudaError(CUDA_ERROR_INVALID_DEVICE, "the job already uses it, and replicas should stay apart");
      in_use_.push_back(name);
      return nullptr;
    }
    if (!tried_.insert(key).second) return nullptr;
    require_compatible(site.gpu, search_.needs.like, search_.needs.launches_cooperatively);

    HomePtr home = placement_.take(site, search_.needs);
    try {
      prepare_(home);
    } catch (...) {
      home->remote.close();
      throw;
    }
    return home;
  }

  void note(const std::string& reason) {
    if (reasons_.find(reason) == std::string::npos && failures_++ < kMaxReasons)
      reasons_ += (reasons_.empty() ? "" : "; ") + reason;
  }

  Placement& placement_;
  const Search& search_;
  const Prepare& prepare_;
  std::set<std::pair<std::string, std::uint16_t>> unreachable_;
  std::set<std::string> tried_;
  std::vector<ServerName> on_lost_node_;
  std::vector<ServerName> in_use_;
  std::string reasons_;
  std::size_t failures_ = 0;
};

HomePtr Placement::take(const Site& site, const Needs& needs) {
  check_not_ended();
  HomePtr home(
      new Home{site, Remote(site.name.text(), admit_job(site.name, job_), report_, !needs.has_siblings)});
  if (needs.can_fail_over || needs.has_siblings) home->remote.give_up_when_refused();
  const std::lock_guard lock(mutex_);
  std::erase_if(homes_, [](const auto& each) { return each.expired(); });
  homes_.push_back(home);
  return home;
}

HomePtr Placement::find(const Search& search, const Prepare& prepare) {
  check_not_ended();
  Attempts attempts(*this, search, prepare);
  if (HomePtr home = attempts.run()) return home;
  throw Error(ErrorKind::failed, attempts.reasons());
}

void Placement::shun(const std::string& gpu_key) {
  const std::lock_guard lock(mutex_);
  shunned_.insert(gpu_key);
}

void Placement::end_job(const std::string& why) {
  const std::lock_guard lock(mutex_);
  ended_ = why;
}

void Placement::check_not_ended() {
  const std::lock_guard lock(mutex_);
  if (!ended_.empty()) throw CudaError(CUDA_ERROR_DEVICE_UNAVAILABLE, ended_);
}

bool Placement::shunned(const std::string& gpu_key) {
  const std::lock_guard lock(mutex_);
  return shunned_.contains(gpu_key);
}

bool Placement::in_use(const std::string& gpu_key) {
  const std::lock_guard lock(mutex_);
  return std::any_of(homes_.begin(), homes_.end(), [&](const auto& each) {
    const HomePtr home = each.lock();
    return home && home->site.gpu_key == gpu_key && !home->remote.loss();
  });
}

}  // namespace dscuda::client
