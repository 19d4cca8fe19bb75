#include "common/peer/state_source.h"

#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>

#include "common/base/error.h"
#include "common/peer/lane_pool.h"
#include "common/protocol/message.h"
#include "common/protocol/spin.h"
#include "common/schema/peer.capnp.h"
#include "common/servers/text_file.h"

namespace dscuda::peer {
namespace {

using digest::ChunkDigest;
using Chunks = std::span<const ChunkDigest>;

constexpr unsigned kMaxWorkers = 8;

// Reads that a lane asks for ahead of their answers. Their requests fit in any socket's buffer.
constexpr std::size_t kReadsInFlight = 8;

Error malformed() { return {ErrorKind::failed, "the server's answer is malformed"}; }

Key key_from(capnp::Data::Reader data) {
  Key key;
  if (data.size() != key.size()) throw Error(ErrorKind::failed, "a key has the wrong length");
  std::memcpy(key.data(), data.begin(), key.size());
  return key;
}

// Never asks a name server.
Address numeric_address(std::string host, std::uint16_t port) {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
    throw Error(ErrorKind::failed, fmt::format("'{}' is not a numeric address", printable(host)));
  }
  const Address address(found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return address;
}

template <class Fill>
void ask(Lane& lane, View view, const Fill& fill) {
  protocol::Outgoing<wire::PeerRequest> request;
  request->setSnapshot(view == View::snapshot);
  fill(request.root());
  protocol::Frame frame;
  frame.append(request.builder());
  lane.send(frame.bytes());
}

struct Reply {
  std::string failure;
  std::uint64_t data_bytes;
  bool light;
  std::string obstacle;
};

Reply receive_reply(Lane& lane) {
  if (lane.next_size() > kMaxMessageBytes) throw malformed();
  protocol::Frame frame;
  lane.receive(frame.resize(lane.next_size()));
  try {
    Bytes rest = frame.bytes();
    protocol::IncomingMessage message(rest);
    const auto reply = message.root<wire::PeerReply>();
    if (reply.getFailure().size() != 0 && reply.getDataBytes() != 0) throw malformed();
    return {printable(reply.getFailure().cStr(), 1000), reply.getDataBytes(), reply.getLight(),
            printable(reply.getObstacle().cStr(), 1000)};
  } catch (const kj::Exception&) {
    throw malformed();
  }
}

void greet(Lane& lane) {
  ask(lane, View::live, [](auto request) { request.setHello(); });
  const Reply reply = receive_reply(lane);
  if (!reply.failure.empty()) throw Error(ErrorKind::failed, reply.failure);
  if (reply.data_bytes != 0) throw malformed();
  lane.set_spin(protocol::affordable_spin(protocol::kSpinInTransfer));
}

bool has_valid_size(const ChunkDigest& chunk) {
  return chunk.bytes > 0 && chunk.bytes <= digest::kChunkBytes;
}

bool follows(const ChunkDigest* before, const ChunkDigest& chunk) {
  if (!before || before->region < chunk.region) return chunk.index == 0;
  return before->region == chunk.region && before->index + 1 == chunk.index &&
         before->bytes == digest::kChunkBytes;
}

std::vector<ChunkDigest> receive_digests(Lane& lane, std::uint64_t bytes) {
  if (bytes % sizeof(ChunkDigest) != 0 || bytes / sizeof(ChunkDigest) > kMaxSurveyChunks) throw malformed();
  std::vector<ChunkDigest> chunks(bytes / sizeof(ChunkDigest));
  for (MutableBytes rest = std::as_writable_bytes(std::span(chunks)); !rest.empty();) {
    const std::size_t size = std::min(rest.size(), kDataFrameBytes);
    lane.receive(rest.first(size));
    rest = rest.subspan(size);
  }
  const ChunkDigest* before = nullptr;
  for (const ChunkDigest& chunk : chunks) {
    if (!has_valid_size(chunk) || !follows(std::exchange(before, &chunk), chunk)) throw malformed();
  }
  return chunks;
}

struct Read {
  Chunks chunks;
  std::size_t bytes = 0;
};

std::vector<Read> cut_into_reads(Chunks chunks) {
  std::vector<Read> reads;
  for (const ChunkDigest& chunk : chunks) {
    if (!has_valid_size(chunk))
      throw Error(ErrorKind::failed, fmt::format("no chunk has {} bytes", chunk.bytes));
    if (reads.empty() || reads.back().chunks.size() == kMaxReadChunks ||
        reads.back().bytes + chunk.bytes > kMaxReadBytes) {
      reads.push_back({Chunks(&chunk, 0)});
    }
    Read& read = reads.back();
    read = {Chunks(read.chunks.data(), read.chunks.size() + 1), read.bytes + chunk.bytes};
  }
  return reads;
}

}  // namespace

void write_access(const PeerAccess& access, wire::PeerAccess::Builder out) {
  out.setHost(access.daemon.host());
  out.setPort(access.daemon.port());
  out.setTicketId(protocol::as_data(access.ticket.id));
  out.setKey(protocol::as_data(access.ticket.session_key));
  out.setCipher(static_cast<std::uint16_t>(access.ticket.cipher));
}

PeerAccess read_access(wire::PeerAccess::Reader in) {
  if (in.getCipher() > static_cast<unsigned>(Cipher::aes256_gcm)) {
    throw Error(ErrorKind::unimplemented, fmt::format("cipher {} is unknown", in.getCipher()));
  }
  return {numeric_address(in.getHost().cStr(), in.getPort()),
          {key_from(in.getTicketId()), key_from(in.getKey()), static_cast<Cipher>(in.getCipher())}};
}

struct StateSource::State {
  explicit State(std::function<Lane()> connect)
      : workers(std::clamp(protocol::usable_cores(), 1U, kMaxWorkers)),
        pool(workers, std::move(connect), greet),
        buffers(workers) {}

  unsigned workers;
  LanePool pool;
  std::vector<std::vector<std::byte>> buffers;
};

StateSource::StateSource(const PeerAccess& access)
    : StateSource([access] { return connect_lane(access.daemon, access.ticket, kPeerLane); }) {}

StateSource::StateSource(std::function<Lane()> connect)
    : state_(std::make_unique<State>(std::move(connect))) {}

StateSource::~StateSource() = default;

unsigned StateSource::workers() const { return state_->workers; }

void StateSource::open() { state_->pool.open(); }

void StateSource::shut_down() { state_->pool.shut_down(); }

Survey StateSource::survey(View view, const std::function<void()>& meanwhile) {
  Reply reply{};
  std::vector<ChunkDigest> chunks;
  state_->pool.run(1, [&](unsigned, Lane& lane) {
    ask(lane, view, [](auto request) { request.setSurvey(); });
    if (meanwhile) meanwhile();
    reply = receive_reply(lane);
    chunks = receive_digests(lane, reply.data_bytes);
  });
  if (!reply.failure.empty()) throw Error(ErrorKind::failed, reply.failure);
  return {std::move(chunks), std::move(reply.obstacle), reply.light};
}

void StateSource::read(View view, Chunks chunks, const Sink& sink, const Buffer& buffer) {
  const std::vector<Read> reads = cut_into_reads(chunks);
  if (reads.empty()) return;
  const auto place_for = [&](unsigned worker) -> MutableBytes {
    if (buffer) return buffer(worker);
    state_->buffers[worker].resize(kMaxReadBytes);
    return state_->buffers[worker];
  };
  // The lane that starts first must not take all of a short list.
  const std::size_t depth = std::clamp<std::size_t>(reads.size() / (2 * workers()), 1, kReadsInFlight);
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> refused = false;
  std::string refusal;
  state_->pool.run(reads.size(), [&](unsigned worker, Lane& lane) {
    for (std::deque<Read> asked;; asked.pop_front()) {
      while (asked.size() < depth && !refused) {
        const std::size_t index = next++;
        if (index >= reads.size()) break;
        const Bytes names = std::as_bytes(asked.emplace_back(reads[index]).chunks);
        ask(lane, view, [&](auto request) { request.setRead(protocol::as_data(names)); });
      }
      if (asked.empty()) return;
      const Reply reply = receive_reply(lane);
      if (!reply.failure.empty()) {
        if (!refused.exchange(true)) refusal = reply.failure;
        continue;
      }
      if (reply.data_bytes != asked.front().bytes) throw malformed();
      const MutableBytes bytes = place_for(worker).first(reply.data_bytes);
      lane.receive(bytes);
      sink(worker, asked.front().chunks, bytes);
    }
  });
  if (refused) throw Error(ErrorKind::failed, refusal);
}

}  // namespace dscuda::peer
