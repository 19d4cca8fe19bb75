#include "common/transport/lane.h"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "common/transport/lane_handshake.h"

namespace dscuda {
namespace {

using Length = std::uint32_t;

constexpr std::size_t kFramesPerWrite = IOV_MAX / 2;
constexpr std::size_t kSealedHeaderBytes = sizeof(Length) + FrameCipher::kTagBytes;
constexpr std::size_t kSealedBytesPerWrite = 256 * kKiB;
constexpr std::string_view kShutDown = "the connection was shut down";

}  // namespace

struct Lane::State {
  std::shared_ptr<ByteStream> stream;
  unsigned length_shift = 0;  // An odd byte between the frames of a resumable lane is a signal.

  // The sending thread's.
  std::optional<FrameCipher> sealer;
  std::array<Length, kFramesPerWrite> lengths;
  std::array<iovec, 2 * kFramesPerWrite> parts;

  // The receiving thread's.
  std::optional<FrameCipher> opener;

  ~State() {
    if (stream->resumable()) shut_down();
  }

  void shut_down() const {
    stream->say_farewell();
    stream->mark_failed(kShutDown);
  }

  void send_plain(std::span<const Bytes> frames) {
    while (!frames.empty()) {
      const std::size_t count = std::min(frames.size(), kFramesPerWrite);
      for (std::size_t i = 0; i < count; ++i) {
        lengths[i] = frames[i].size() << length_shift;
        parts[2 * i] = {&lengths[i], sizeof(Length)};
        parts[2 * i + 1] = {const_cast<std::byte*>(frames[i].data()), frames[i].size()};
      }
      stream->write(std::span(parts).first(2 * count));
      frames = frames.subspan(count);
    }
  }

  // A frame is sealed once, and it is the ciphertext that is sent again, so no nonce serves twice.
  void send_sealed(std::span<const Bytes> frames) {
    std::size_t held = 0;
    for (const Bytes& frame : frames) {
      held += kSealedHeaderBytes + frame.size();
      const bool flushes = held >= kSealedBytesPerWrite || &frame == &frames.back();
      if (flushes) held = 0;
      stream->write_in_place(kSealedHeaderBytes + frame.size(), flushes, [&](MutableBytes sealed) {
        const Length length = frame.size() << length_shift;
        std::memcpy(sealed.data(), &length, sizeof length);
        sealer->seal(frame, sealed.data() + kSealedHeaderBytes, sealed.data() + sizeof length);
      });
    }
  }
};

Lane make_lane(std::shared_ptr<ByteStream> stream, const LaneKeys& keys, LaneEnd end) {
  const bool client = end == LaneEnd::client;
  auto state = std::make_shared<Lane::State>();
  state->length_shift = stream->resumable() ? 1 : 0;
  state->stream = std::move(stream);
  if (keys.cipher != Cipher::none) {
    state->sealer.emplace(keys.cipher, client ? keys.to_server : keys.to_client);
    state->opener.emplace(keys.cipher, client ? keys.to_client : keys.to_server);
  }
  return Lane(std::move(state));
}

Lane make_lane(std::unique_ptr<PrivateSocket> socket, const LaneKeys& keys, LaneEnd end) {
  auto stream = std::make_shared<ByteStream>(
      ByteStream::Policy{end == LaneEnd::client ? kServerSilenceLimit : kClientSilenceLimit});
  stream->start(std::move(socket), false);
  return make_lane(std::move(stream), keys, end);
}

Lane::Lane(std::shared_ptr<State> state) : state_(std::move(state)) {}
Lane::Lane(Lane&&) noexcept = default;
Lane& Lane::operator=(Lane&&) noexcept = default;
Lane::~Lane() = default;

void Lane::send(std::span<const Bytes> frames) {
  for (const Bytes frame : frames) {
    if (frame.size() > kMaxFrameBytes) {
      state_->stream->fail(
          fmt::format("a frame of {} bytes is over the limit of {}", frame.size(), kMaxFrameBytes));
    }
  }
  if (state_->sealer) {
    state_->send_sealed(frames);
  } else {
    state_->send_plain(frames);
  }
}

bool Lane::readable(std::chrono::nanoseconds timeout) { return state_->stream->readable(timeout); }

std::size_t Lane::next_size() {
  Length length = 0;
  state_->stream->peek(std::as_writable_bytes(std::span(&length, 1)));
  length >>= state_->length_shift;
  if (length > kMaxFrameBytes) {
    state_->stream->fail(
        fmt::format("the peer sent a frame of {} bytes, over the limit of {}", length, kMaxFrameBytes));
  }
  return length;
}

void Lane::receive(MutableBytes into) {
  State& state = *state_;
  if (const std::size_t size = next_size(); size != into.size()) {
    state.stream->fail(fmt::format("the peer sent a frame of {} bytes where {} were due", size, into.size()));
  }
  std::array<std::byte, kSealedHeaderBytes> header;
  state.stream->read(std::span(header).first(state.opener ? kSealedHeaderBytes : sizeof(Length)), into);
  if (state.opener && !state.opener->open(into, into.data(), header.data() + sizeof(Length))) {
    state.stream->fail("a frame failed authentication: it was damaged or altered in transit");
  }
}

void Lane::set_spin(std::chrono::nanoseconds spin) { state_->stream->set_spin(spin); }

void Lane::stop_resuming() { state_->stream->stop_resuming(); }

void Lane::shut_down() { state_->shut_down(); }

int Lane::fd() const { return state_->stream->fd(); }

}  // namespace dscuda
