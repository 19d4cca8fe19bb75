// What a resumable stream keeps, with the test in the place of the network and the daemon.
#include <future>

#include "common/transport/lane_handshake.h"
#include "tests/support/expectations.h"

namespace dscuda::test {
namespace {

using Buffer = std::vector<std::byte>;

class Keeping : public testing::TestWithParam<Cipher> {
 protected:
  static constexpr std::size_t kLimit = kMiB;

  Keeping() {
    const auto sockets = socket_pair();
    near_stream->start(sockets.first, false);
    far_stream->start(sockets.second, false);
  }

  static std::shared_ptr<ByteStream> make_stream() {
    return std::make_shared<ByteStream>(ByteStream::Policy{
        .silence_limit = kServerSilenceLimit, .resumable = true, .max_kept_bytes = kLimit});
  }

  static std::pair<ByteStream::Socket, ByteStream::Socket> socket_pair() {
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    return {std::make_shared<PrivateSocket>(UniqueFd(ends[0])),
            std::make_shared<PrivateSocket>(UniqueFd(ends[1]))};
  }

  // Sends frames that never arrive, and gives what the network saw of them.
  Buffer send_and_lose(unsigned frames) {
    Buffer seen;
    for (unsigned i = 0; i < frames; ++i) {
      near.send(Bytes(frame));
      std::byte bytes[4 * kKiB];
      for (ssize_t count = 0; (count = ::recv(far.fd(), bytes, sizeof bytes, MSG_DONTWAIT)) > 0;)
        seen.insert(seen.end(), bytes, bytes + count);
    }
    return seen;
  }

  std::future<bool> mend() {
    const auto sockets = socket_pair();
    near_stream->attach(sockets.first, false);
    far_stream->attach(sockets.second, false);
    const Clock::time_point deadline = Clock::now() + std::chrono::minutes(1);
    auto joined =
        std::async(std::launch::async, [=, this] { return near_stream->join(sockets.first, deadline); });
    far_stream->join(sockets.second, deadline);
    return joined;
  }

  const Buffer frame = Buffer(16 * kKiB, std::byte{7});
  const LaneKeys keys{GetParam(), random_key(), random_key()};
  std::shared_ptr<ByteStream> near_stream = make_stream();
  std::shared_ptr<ByteStream> far_stream = make_stream();
  Lane near = make_lane(near_stream, keys, LaneEnd::client);
  Lane far = make_lane(far_stream, keys, LaneEnd::server);
};

INSTANTIATE_TEST_SUITE_P(PlainAndEncrypted, Keeping,
                         testing::Values(Cipher::none, Cipher::chacha20_poly1305));

TEST_P(Keeping, TheVeryBytesAreSentAgain) {
  const Buffer first = send_and_lose(2);
  EXPECT_TRUE(mend().get());
  Buffer second(first.size());
  EXPECT_EQ(::recv(far.fd(), second.data(), second.size(), MSG_WAITALL), static_cast<ssize_t>(first.size()));
  EXPECT_EQ(first, second);
}

TEST_P(Keeping, AGapPastTheLimitFailsTheLane) {
  send_and_lose(kLimit / frame.size() + 2);
  EXPECT_FALSE(mend().get());
  EXPECT_TRUE(fails([&] { near.send(Bytes(frame)); }, ErrorKind::disconnected, "are kept"));
}

// The sender never reads, yet it learns what it may forget: a peer that asks for that again is refused.
TEST_P(Keeping, WhatIsConfirmedIsForgotten) {
  Buffer received(frame.size());
  for (std::size_t sent = 0; sent < kLimit * 3 / 4; sent += frame.size()) {
    near.send(Bytes(frame));
    far.receive(received);
  }
  EXPECT_FALSE(near.readable({}));
  far_stream = make_stream();
  EXPECT_FALSE(mend().get());
  EXPECT_TRUE(fails([&] { near.send(Bytes(frame)); }, ErrorKind::disconnected, "are kept"));
}

}  // namespace
}  // namespace dscuda::test
