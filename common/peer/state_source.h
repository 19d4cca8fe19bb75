// Reads a server's state over peer lanes, beside the job's commands and without holding them up
// (common/schema/peer.capnp). A migration's target reads this way, and so does a client that keeps
// checkpoints or carries the bytes between two servers.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/control/admission.h"
#include "common/digest/digest.h"
#include "common/peer/limits.h"
#include "common/schema/command.capnp.h"

namespace dscuda::peer {

void write_access(const PeerAccess& access, wire::PeerAccess::Builder out);
PeerAccess read_access(wire::PeerAccess::Reader in);

// `live` is memory as it is, while kernels may be changing it. `snapshot` is what saveState last put in
// slot 0, regions that have been released since included.
enum class View { live, snapshot };

struct Survey {
  std::vector<digest::ChunkDigest> chunks;  // By region and index.
  std::string obstacle;                     // As in LooseState, but only what the job's code shows.
  bool light = false;                       // As in Track.
};

// For one thread, but for `shut_down`. Every failure is an Error whose message is only the cause, or what a
// callback threw. After the server has refused a request, later ones may succeed; any other failure lasts.
class StateSource {
 public:
  // Called on several threads at once, each with its own `worker` below `workers()`. The bytes are those
  // of the chunks, end to end. In a live view they may be newer than their digests, and a region that has
  // gone reads as zeros.
  using Sink = std::function<void(unsigned worker, std::span<const digest::ChunkDigest> chunks, Bytes bytes)>;

  // Where a worker receives its next bytes, for a caller that wants them in memory of its own: kMaxReadBytes.
  using Buffer = std::function<MutableBytes(unsigned worker)>;

  explicit StateSource(const PeerAccess& access);
  explicit StateSource(std::function<Lane()> connect);  // It is called on several threads at once.
  ~StateSource();

  unsigned workers() const;

  // Opens the lanes ahead of their first use, and throws if none opens. They are kept.
  void open();

  // `meanwhile` runs while the server works.
  Survey survey(View view, const std::function<void()>& meanwhile = {});
  void read(View view, std::span<const digest::ChunkDigest> chunks, const Sink& sink,
            const Buffer& buffer = {});

  // Makes calls fail, now and later.
  void shut_down();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dscuda::peer
