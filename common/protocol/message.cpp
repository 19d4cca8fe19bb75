#include "common/protocol/message.h"

#include <cstring>

#include "common/base/error.h"
#include "common/protocol/limits.h"

namespace dscuda::protocol {
namespace {

constexpr std::size_t kWordBytes = sizeof(capnp::word);

// Handlers read some fields twice, so the traversal limit is a few times the size limit.
constexpr capnp::ReaderOptions kDecoderLimits{.traversalLimitInWords = 4 * kMaxCommandBytes / kWordBytes,
                                              .nestingLimit = 12};

}  // namespace

void Frame::append(capnp::MessageBuilder& message) {
  const auto segments = message.getSegmentsForOutput();
  if (segments.size() > 1) {
    const auto flat = capnp::messageToFlatArray(segments);
    append(as_bytes(flat.asBytes()));
    return;
  }
  words_.push_back(std::uint64_t{segments[0].size()} << 32);  // The segment table: one, and its size.
  append(as_bytes(segments[0].asBytes()));
}

void Frame::append(Bytes data) {
  if (data.empty()) return;
  const std::size_t start = words_.size();
  words_.resize(start + round_up(data.size(), kWordBytes) / kWordBytes);
  std::memcpy(&words_[start], data.data(), data.size());
}

MutableBytes Frame::resize(std::size_t bytes) {
  if (bytes % kWordBytes != 0) throw Error(ErrorKind::failed, "a frame is not a whole number of words");
  words_.resize(bytes / kWordBytes);
  return std::as_writable_bytes(std::span(words_));
}

IncomingMessage::IncomingMessage(Bytes& rest)
    : reader_(kj::arrayPtr(reinterpret_cast<const capnp::word*>(rest.data()), rest.size() / kWordBytes),
              kDecoderLimits) {
  rest = rest.subspan(reinterpret_cast<const std::byte*>(reader_.getEnd()) - rest.data());
}

Bytes take_data(Bytes& rest, std::size_t bytes) {
  if (bytes > rest.size()) throw Error(ErrorKind::failed, "a frame ends before its message's data does");
  const Bytes data = rest.first(bytes);
  rest = rest.subspan(round_up(bytes, kWordBytes));
  return data;
}

}  // namespace dscuda::protocol
