// Streams and events, and the order that the legacy default stream imposes among them.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "client/gpu/link.h"
#include "client/gpu/object.h"

namespace dscuda::client {

class Session;
struct Capture;

// An object that one server has under the same id.
class SessionObject : public Object {
 public:
  explicit SessionObject(std::shared_ptr<Session> owner, bool on_server = true);

  const std::shared_ptr<Session> session;
  ObjectId name() const { return lease_.id(); }

 private:
  Lease lease_;
};

// Where a stream or event stands in a graph that is being captured.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> nodes;
  std::vector<CUgraphEdgeData> edges;  // For the program to see. Captured edges are all full dependencies.

  void depend_on(const std::vector<CUgraphNode>& more) {
    for (CUgraphNode node : more) {
      if (std::find(nodes.begin(), nodes.end(), node) == nodes.end()) nodes.push_back(node);
    }
  }
};

struct Stream : SessionObject {
  // The legacy default stream.
  explicit Stream(std::shared_ptr<Session> owner) : SessionObject(std::move(owner), false), legacy(true) {}
  Stream(std::shared_ptr<Session> owner, unsigned stream_flags, int stream_priority);

  bool blocking() const { return !legacy && (flags & CU_STREAM_NON_BLOCKING) == 0; }

  const bool legacy = false;
  const unsigned flags = 0;
  const int priority = 0;
  CUcontext context = nullptr;  // Null for the legacy stream, which all contexts share.
  std::map<CUstreamAttrID, CUstreamAttrValue> hints;

  std::uint64_t last_held = 0;    // On the backlog's timeline.
  std::uint64_t last_issued = 0;  // On the session's, as is the next.
  std::uint64_t known_done = 0;
  CapturePoint captured;
};

// A point in a stream, and the server's event that marks it.
struct Marker : SessionObject {
  Marker(std::shared_ptr<Session> owner, unsigned event_flags);

  std::uint64_t held = 0;    // Its record, on the backlog's timeline.
  std::uint64_t issued = 0;  // On the session's. Zero if it was never recorded.
  std::uint64_t known_done = 0;
  std::weak_ptr<Stream> stream;  // Where it was recorded.
};

struct Event : SessionObject {
  Event(std::shared_ptr<Session> owner, unsigned event_flags);

  // A wait is for the record before it. So if one still refers to the marker, a record takes another.
  std::shared_ptr<Marker> marker_to_record();

  const unsigned flags;
  std::shared_ptr<Marker> marker;
  CapturePoint captured;
};

// Numbers operations, and knows the latest one that a stream's next must come after.
class Timeline {
 public:
  explicit Timeline(std::uint64_t Stream::*mark) : mark_(mark) {}

  std::uint64_t add(Stream& stream) {
    (stream.legacy ? legacy_ : stream.blocking() ? blocking_ : independent_) = ++now_;
    return stream.*mark_ = now_;
  }

  std::uint64_t before_next_of(const Stream& stream) const {
    return std::max(stream.*mark_, stream.legacy ? blocking_ : stream.blocking() ? legacy_ : 0);
  }

  std::uint64_t now() const { return now_; }
  std::uint64_t last_independent() const { return independent_; }

 private:
  std::uint64_t Stream::*mark_;
  std::uint64_t now_ = 0;
  std::uint64_t legacy_ = 0;
  std::uint64_t blocking_ = 0;
  std::uint64_t independent_ = 0;
};

}  // namespace dscuda::client
