#include "daemon/advertiser.h"

#include <fmt/core.h>

#include "common/base/error.h"
#include "daemon/log.h"
#include "daemon/state_dir.h"

namespace dscuda::daemon {

Advertiser::Advertiser(std::uint16_t udp_port, const Address& tcp_address, Trust& trust,
                       const NodeState& node) {
  if (udp_port == 0) return;
  discovery::ResponderOptions options{.udp_port = udp_port, .listener = tcp_address};
  if (trust.has_credentials()) options.node_secret = trust.node_secret();
  options.is_member = [&trust](const Key& key) { return trust.identify(key).has_value(); };
  options.advert = [&node, name = host_name(), port = tcp_address.port()] {
    discovery::NodeAdvert advert = advert_of(node.status());
    advert.host_name = name;
    advert.port = port;
    return advert;
  };
  try {
    responder_ = std::make_unique<discovery::Responder>(std::move(options));
  } catch (const Error& error) {
    log_warning(fmt::format("discovery is off, so clients must name this node: {}", error.what()));
  }
}

void Advertiser::prepare(Poller& poller) {
  if (!responder_) return;
  for (const int fd : responder_->fds()) poller.watch(fd, POLLIN, [this, fd] { responder_->serve(fd); });
  poller.wake_at(responder_->rests_until());
}

}  // namespace dscuda::daemon
