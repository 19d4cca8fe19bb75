#include "client/recovery/seat.h"

#include <fmt/core.h>

#include "client/recovery/mobile.h"
#include "common/base/error.h"
#include "common/base/notice.h"

namespace dscuda::client {

Site Seat::site() const {
  const std::lock_guard lock(mutex_);
  return site_;
}

HomePtr Seat::take() {
  const Site here = site();
  try {
    return placement_->take(here, needs_);
  } catch (const Error& error) {
    const bool any_will_do = here.is_any && error.kind() == ErrorKind::overloaded;
    if (!needs_.can_fail_over && !placement_->has_spares() && !any_will_do) throw;
    try {
      HomePtr spare = placement_->find({.needs = needs_, .hints = {first_server_}, .leaving = here},
                                       [](const HomePtr&) {});
      notify(NoticeLevel::warning,
             fmt::format("{}. Using {} instead", error.what(), spare->site.name.text()));
      return spare;
    } catch (const Error& others) {
      throw Error(error.kind(), fmt::format("{}. No spare can stand in: {}", error.what(), others.what()));
    }
  }
}

std::unique_ptr<Device> Seat::connect_elsewhere(const std::set<std::string>& passed_over) {
  const Placement::Search search{.needs = needs_,
                                 .hints = {first_server_},
                                 .passed_over = passed_over,
                                 .leaving = site(),
                                 .may_return = true};
  return start_job(placement_->find(search, [](const HomePtr&) {}), needs_);
}

std::unique_ptr<Device> Seat::start_job(const HomePtr& home, const Needs& needs) {
  follow(*home);
  return std::make_unique<Mobile>(home, first_server_, needs, settings_, *placement_, report_,
                                  [self = shared_from_this()](const HomePtr& next) {
                                    self->follow(*next);
                                    ++self->moves_;
                                  });
}

void Seat::follow(const Home& home) {
  const std::lock_guard lock(mutex_);
  site_ = home.site;
}

}  // namespace dscuda::client
