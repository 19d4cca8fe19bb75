// Building and reading Cap'n Proto messages in frames, without touching the heap for small ones.
#pragma once

#include <capnp/message.h>
#include <capnp/serialize.h>

#include <array>
#include <vector>

#include "common/base/bytes.h"

namespace dscuda::protocol {

inline Bytes as_bytes(capnp::Data::Reader data) {
  return {reinterpret_cast<const std::byte*>(data.begin()), data.size()};
}
inline capnp::Data::Reader as_data(Bytes bytes) {
  return {reinterpret_cast<const capnp::byte*>(bytes.data()), bytes.size()};
}

// Messages and their data, end to end, each padded to a word.
class Frame {
 public:
  void append(capnp::MessageBuilder& message);
  void append(Bytes data);
  void clear() { words_.clear(); }

  // Makes room for a frame about to be received.
  MutableBytes resize(std::size_t bytes);

  Bytes bytes() const { return std::as_bytes(std::span(words_)); }

 private:
  std::vector<std::uint64_t> words_;
};

template <class Root>
class Outgoing {
 public:
  Outgoing() : builder_(first_segment()), root_(builder_.template initRoot<Root>()) {}

  explicit Outgoing(typename Root::Reader original) : builder_(first_segment()), root_(copy_of(original)) {}

  typename Root::Builder* operator->() { return &root_; }
  typename Root::Builder root() { return root_; }
  capnp::MessageBuilder& builder() { return builder_; }

 private:
  kj::ArrayPtr<capnp::word> first_segment() {
    return {reinterpret_cast<capnp::word*>(scratch_.data()), scratch_.size()};
  }

  typename Root::Builder copy_of(typename Root::Reader original) {
    builder_.setRoot(original);
    return builder_.template getRoot<Root>();
  }

  std::array<std::uint64_t, 64> scratch_{};
  capnp::MallocMessageBuilder builder_;
  typename Root::Builder root_;
};

// Reads the message at the start of `rest`, which is word-aligned, and moves `rest` past it.
// Malformed input throws a kj::Exception, here or when a field is read.
class IncomingMessage {
 public:
  explicit IncomingMessage(Bytes& rest);

  template <class Root>
  typename Root::Reader root() {
    return reader_.getRoot<Root>();
  }

 private:
  capnp::FlatArrayMessageReader reader_;
};

// Takes data that Frame::append wrote from the start of `rest`.
Bytes take_data(Bytes& rest, std::size_t bytes);

}  // namespace dscuda::protocol
