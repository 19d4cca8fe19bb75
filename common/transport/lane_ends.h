// A server's ends of its client's lanes. It cannot mend one, only wait for the client to.
#pragma once

#include <map>

#include "common/transport/lane_handshake.h"

namespace dscuda {

// For one thread.
class LaneEnds {
 public:
  // Takes a socket whose handshake is over, and never waits for the network. Gives a lane the first time
  // that it sees an index; later sockets carry that lane on.
  std::optional<Lane> take(UniqueFd socket, const LaneHello& hello, const LaneKeys& keys, bool vital);

 private:
  // An entry outlives its lane: a second one under the same keys would repeat nonces.
  std::map<unsigned, std::weak_ptr<ByteStream>> streams_;
};

}  // namespace dscuda
