// The daemon's end of the owner's socket (common/control/owner_socket.h). It moves requests and replies
// as bytes, for the daemon's own Unix user and root. Anyone else is dropped before a byte is read.
#pragma once

#include <map>

#include "common/base/unique_fd.h"
#include "daemon/control_socket.h"

namespace dscuda::daemon {

class OwnerDoor {
 public:
  explicit OwnerDoor(const Address& tcp_address);

  // Neither waits.
  std::optional<Envelope> receive();
  void reply(const std::string& route, std::vector<std::byte> body);

  void prepare(Poller& poller);

 private:
  struct Call {
    enum class Stage { asking, asked, waiting, reading };

    UniqueFd socket;  // Closed when the call is over.
    Clock::time_point deadline;
    Stage stage = Stage::asking;
    std::vector<std::byte> bytes;  // The request, and then what is left of the reply.

    void read();
    void write();
  };

  void accept_call();

  UniqueFd listener_;
  std::map<std::string, Call> calls_;  // By route.
  std::uint64_t call_count_ = 0;
  Clock::time_point accept_after_;
};

}  // namespace dscuda::daemon
