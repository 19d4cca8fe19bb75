#include "server/connection.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/error.h"
#include "common/protocol/addresses.h"
#include "common/protocol/spin.h"
#include "common/schema/command.capnp.h"

namespace dscuda::server {

using protocol::Carriage;
using protocol::carriage_for;

namespace {

unsigned stripes_in_greeting(Bytes frame) {
  const unsigned stripes = protocol::IncomingMessage(frame).root<wire::Greeting>().getStripes();
  if (stripes == 0 || stripes > protocol::kMaxStripes) {
    throw Error(ErrorKind::failed, fmt::format("the client asks for {} stripes; the limit is {}", stripes,
                                               protocol::kMaxStripes));
  }
  return stripes;
}

}  // namespace

Connection::Connection(Lane main, const OpenLane& open_lane)
    : main_(std::move(main)),
      stripe_count_(stripes_in_greeting(receive_batch())),
      up_(stripe_count_, protocol::kFirstUpLane, open_lane),
      down_(stripe_count_, protocol::kFirstDownLane, open_lane) {
  main_.set_spin(protocol::affordable_spin(protocol::kSpinInTransfer));
}

Bytes Connection::receive_batch() {
  main_.receive(batch_.resize(main_.next_size()));
  return batch_.bytes();
}

void Connection::reply(std::uint64_t sequence, Bytes data) {
  send({.sequence = sequence, .data_bytes = data.size()}, data);
  if (carriage_for(data.size()) == Carriage::striped) down_.send(data);
}

void Connection::reply(std::uint64_t sequence, const CudaError& failure) {
  send({.sequence = sequence, .status = failure.status(), .message = failure.what()}, {});
}

void Connection::reply_striped(std::uint64_t sequence, std::size_t bytes,
                               const protocol::Stripes::Work& work) {
  send({.sequence = sequence, .data_bytes = bytes, .provisional = true}, {});
  down_.run(bytes, work);
}

void Connection::set_muted(bool muted) {
  send({}, {});
  muted_ = muted;
}

void Connection::send(const Header& header, Bytes data) {
  if (!warning_.empty()) {
    write({}, {}, {}, std::as_bytes(std::span(warning_)));
    warning_.clear();
  }
  if (muted_) {
    standard_output_.discard();
    standard_error_.discard();
    return write(header, data, {}, {});
  }
  while (true) {
    const auto printed = standard_output_.take(protocol::kMaxPrintedBytes);
    const auto complaints = standard_error_.take(protocol::kMaxPrintedBytes);
    if (std::max(printed.size(), complaints.size()) < protocol::kMaxPrintedBytes) {
      return write(header, data, printed, complaints);
    }
    write({}, {}, printed, complaints);
  }
}

void Connection::write(const Header& header, Bytes data, Bytes printed, Bytes complaints) {
  if (header.sequence == 0 && printed.empty() && complaints.empty()) return;
  protocol::Outgoing<wire::Reply> reply;
  reply->setSequence(header.sequence);
  reply->setStatus(header.status);
  reply->setDataBytes(header.data_bytes);
  reply->setProvisional(header.provisional);
  if (*header.message) reply->setMessage(header.message);
  if (tally_ && tally_->take_news()) tally_->write(reply->initLaunches());
  if (!printed.empty()) reply->setStandardOutput(protocol::as_data(printed));
  if (!complaints.empty()) reply->setStandardError(protocol::as_data(complaints));

  const Carriage carriage = carriage_for(header.data_bytes);
  reply_.clear();
  reply_.append(reply.builder());
  if (carriage == Carriage::in_frame) reply_.append(data);
  const Bytes frames[] = {reply_.bytes(), data};
  main_.send(std::span(frames, carriage == Carriage::next_frame ? 2 : 1));
}

CommandData::CommandData(Connection& connection, Bytes& batch, std::size_t size)
    : connection_(connection), size_(size) {
  if (carriage_for(size) == Carriage::in_frame) {
    in_frame_ = protocol::take_data(batch, size);
  } else if (!batch.empty() || size > protocol::kWindowBytes) {
    throw Error(ErrorKind::failed, "a command's data is out of place, or larger than any device");
  }
}

void CommandData::read(MutableBytes into) {
  require(into.size() == size_);
  read_ = true;
  switch (carriage_for(size_)) {
    case Carriage::in_frame:
      std::copy(in_frame_.begin(), in_frame_.end(), into.begin());
      return;
    case Carriage::next_frame:
      return connection_.main_.receive(into);
    case Carriage::striped:
      return connection_.up_.receive(into);
  }
}

void CommandData::read_striped(const protocol::Stripes::Work& work) {
  read_ = true;
  connection_.up_.run(size_, work);
}

std::vector<std::byte> CommandData::read_all(std::size_t limit) {
  if (size_ > limit) {
    throw CudaError(CUDA_ERROR_INVALID_VALUE, fmt::format("{} bytes exceed the limit of {}", size_, limit));
  }
  std::vector<std::byte> data(size_);
  read(data);
  return data;
}

void CommandData::discard() {
  if (read_ || carriage_for(size_) == Carriage::in_frame) return;
  if (!striped()) {
    read_all(protocol::kChunkBytes);
    return;
  }
  read_striped([](Lane& lane, protocol::Share share) {
    std::vector<std::byte> bin(protocol::kChunkBytes);
    while (const auto chunk = share.next()) lane.receive(std::span(bin).first(chunk->bytes));
  });
}

}  // namespace dscuda::server
