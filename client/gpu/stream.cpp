#include "client/gpu/stream.h"

#include "client/gpu/session.h"

namespace dscuda::client {

SessionObject::SessionObject(std::shared_ptr<Session> owner, bool on_server)
    : Object(owner->shared().registry),
      session(std::move(owner)),
      lease_(session->shared_link(), on_server ? id() : ObjectId::none) {}

Stream::Stream(std::shared_ptr<Session> owner, unsigned stream_flags, int stream_priority)
    : SessionObject(std::move(owner)), flags(stream_flags), priority(stream_priority) {
  session->link().forward<calls::cuStreamCreateWithPriority>(name(), flags, priority);
}

Marker::Marker(std::shared_ptr<Session> owner, unsigned event_flags) : SessionObject(std::move(owner)) {
  // How a thread waits is the client's affair, and so is sharing with other processes.
  session->link().forward<calls::cuEventCreate>(name(), event_flags & CU_EVENT_DISABLE_TIMING);
}

Event::Event(std::shared_ptr<Session> owner, unsigned event_flags)
    : SessionObject(std::move(owner), false),
      flags(event_flags),
      marker(std::make_shared<Marker>(session, flags)) {}

std::shared_ptr<Marker> Event::marker_to_record() {
  if (marker.use_count() > 1) marker = std::make_shared<Marker>(session, flags);
  return marker;
}

}  // namespace dscuda::client
