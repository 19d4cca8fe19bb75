#include "common/transport/lane_ends.h"

#include "common/base/quiet_thread.h"

namespace dscuda {

std::optional<Lane> LaneEnds::take(UniqueFd socket, const LaneHello& hello, const LaneKeys& keys,
                                   bool vital) {
  auto owned = std::make_unique<PrivateSocket>(std::move(socket));
  if (!hello.resumable()) return make_lane(std::move(owned), keys, LaneEnd::server);

  const std::chrono::seconds limit = hello.mending_limit();
  std::optional<Lane> lane;
  if (!streams_.contains(hello.index)) {
    const auto fresh = std::make_shared<ByteStream>(
        ByteStream::Policy{.silence_limit = vital ? limit : std::max(limit, kClientSilenceLimit),
                           .resumable = true,
                           .vital = vital,
                           .mending_limit = limit});
    streams_[hello.index] = fresh;
    lane = make_lane(fresh, keys, LaneEnd::server);
  }
  const std::shared_ptr<ByteStream> stream = streams_[hello.index].lock();
  if (!stream) return std::nullopt;

  const bool direct = hello.came_directly(owned->get());
  const ByteStream::Socket shared = std::move(owned);
  if (lane && hello.attempt == 0) {
    stream->start(shared, direct);
  } else {
    stream->attach(shared, direct);
    quiet_thread("dscuda-mend", [stream, shared, limit] {
      stream->join(shared, Clock::now() + limit);
    }).detach();
  }
  return lane;
}

}  // namespace dscuda
