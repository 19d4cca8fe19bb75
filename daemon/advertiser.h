// Answers discovery. A daemon that cannot have the port still serves those who name it.
#pragma once

#include "common/discovery/responder.h"
#include "daemon/node_state.h"

namespace dscuda::daemon {

class Advertiser {
 public:
  Advertiser(std::uint16_t udp_port, const Address& tcp_address, Trust& trust, const NodeState& node);

  void prepare(Poller& poller);

 private:
  std::unique_ptr<discovery::Responder> responder_;
};

}  // namespace dscuda::daemon
