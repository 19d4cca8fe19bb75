// The ZeroMQ end of the control plane: it authenticates peers, and moves requests and replies as bytes.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/poller.h"
#include "daemon/trust.h"

namespace dscuda::daemon {

struct Envelope {
  std::string route;
  Key sender{};  // As CURVE proved it. Zero without credentials.
  std::vector<std::byte> body;
};

class ControlSocket {
 public:
  ControlSocket(const std::string& path, Trust& trust);
  ~ControlSocket();

  // Neither waits. A reply to a peer that has gone, or does not read, is dropped.
  std::optional<Envelope> receive();
  void reply(const std::string& route, Bytes body);

  // Must follow the turn's last `receive` and `reply`: ZeroMQ signals only changes.
  void prepare(Poller& poller);

 private:
  struct Sockets;
  void authenticate_one();

  Trust& trust_;
  std::unique_ptr<Sockets> sockets_;
};

}  // namespace dscuda::daemon
