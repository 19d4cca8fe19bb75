// Both ends of a peer lane: a real dscudasvr's answers, and what a reader makes of a bad server's.
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "common/mirror/page_change.h"
#include "common/peer/state_source.h"
#include "common/schema/peer.capnp.h"
#include "tests/server/job.h"
#include "tests/support/expectations.h"

namespace dscuda::test {
namespace {

using namespace std::chrono_literals;
using digest::ChunkDigest;
using digest::kChunkBytes;
using peer::StateSource;
using peer::View;

void ignore(unsigned, std::span<const ChunkDigest>, Bytes) {}

void send_message(Lane& lane, capnp::MessageBuilder& message) {
  protocol::Frame frame;
  frame.append(message);
  lane.send(frame.bytes());
}

class Peer : public testing::Test {
 protected:
  void start(bool light) {
    job.track(0, light);
    job.map(1, kBase, 2 * kPage).value();
    job.upload(kBase, data).value();
    job.synchronize().value();
  }

  TestDaemon daemon;
  Job job{daemon};
  StateSource source{job.peer_access()};
  const Data data = random_data(2 * kPage, 1);
};

TEST_F(Peer, ALiveSurveyIsTheJobsOwnDigests) {
  start(false);
  job.load(2, sample_image());
  job.find_function(3, 2, "count");
  job.launch(3).value();
  const auto own = job.chunks().as<ChunkDigest>();
  // Before any survey, too.
  EXPECT_TRUE(read_regions(source, View::live, own).at(1) == data);
  EXPECT_EQ(source.survey(View::live).chunks, own);
}

TEST_F(Peer, AReleasedRegionReadsAsZerosThoughItsAddressIsInUse) {
  start(true);
  const auto chunks = source.survey(View::live).chunks;
  job.release(1);
  job.map(2, kBase, 2 * kPage).value();
  job.upload(kBase, data).value();
  job.synchronize().value();
  EXPECT_TRUE(read_regions(source, View::live, chunks).at(1) == Data(data.size()));
}

TEST_F(Peer, ASurveyBehindASpinningKernelHoldsUpNoCommand) {
  start(true);
  job.map(2, kBase + 2 * kPage, kPage).value();
  job.upload(kBase + 2 * kPage, Data(8)).value();
  job.add_mirror(3, kBase + 2 * kPage, 8);
  job.load(4, sample_image("movable"));
  job.find_function(5, 4, "spin");
  job.create_memory(6, kPage);
  job.synchronize().value();
  source.open();
  job.launch(5, {kBase + 2 * kPage, kBase + kPage}).value();

  const peer::Survey survey = source.survey(View::live, [&] {
    std::this_thread::sleep_for(200ms);  // Lets the survey reach the device.
    job.release(6);
    job.create_memory(7, kPage);
    mirror::PageChange raise{.mirror = 3, .mask = {1}, .data = {1}};
    job.ask([](Command command) { command.setMergeChanges(); }, bytes_of(raise)).value();
  });
  EXPECT_EQ(survey.chunks.at(0).digest, digest::of_bytes(data.data(), kChunkBytes));
  EXPECT_EQ(job.download(kBase + kPage, {8}).word(), 1U);
}

TEST_F(Peer, ASnapshotStaysWholeUntilTheNext) {
  start(false);
  EXPECT_TRUE(fails([&] { source.survey(View::snapshot); }, ErrorKind::failed, "no snapshot"));
  const CUDA_ARRAY3D_DESCRIPTOR shape{20, 6, 0, CU_AD_FORMAT_UNSIGNED_INT16, 2, 0};
  const Data texels = random_data(480, 2);
  job.call<calls::cuArray3DCreate>({bytes_of(2ULL), bytes_of(shape)}).value();
  job.upload(0, texels, 2, 6).value();
  job.map(3, kBase + 2 * kPage, kPage).value();
  job.save(0).value();
  const auto saved = job.chunks().as<ChunkDigest>();

  job.release(1);
  job.release(2);
  job.map(4, kBase, kPage).value();
  job.upload(kBase + 2 * kPage, random_data(99, 3)).value();
  job.save(1).value();
  EXPECT_EQ(source.survey(View::snapshot).chunks, saved);
  EXPECT_TRUE(read_regions(source, View::snapshot, saved) ==
              (Regions{{1, data}, {2, texels}, {3, Data(kPage)}}));

  job.save(0).value();
  EXPECT_TRUE(
      fails([&] { source.read(View::snapshot, saved, ignore); }, ErrorKind::failed, "as it was surveyed"));
  EXPECT_EQ(source.survey(View::snapshot).chunks, job.chunks().as<ChunkDigest>());
  job.ask([](Command command) { command.setDropState(0); }).value();
  EXPECT_TRUE(fails([&] { source.survey(View::snapshot); }, ErrorKind::failed, "no snapshot"));
}

TEST_F(Peer, ChunksMustExist) {
  start(true);
  for (const ChunkDigest& chunk :
       {ChunkDigest{1, 16, kChunkBytes}, {1, UINT32_MAX, 1}, {1, 0, 5}, {1, 0, 0}}) {
    EXPECT_TRUE(fails([&] { source.read(View::live, {&chunk, 1}, ignore); }, ErrorKind::failed, "no chunk"));
  }
  EXPECT_EQ(source.survey(View::live).chunks.size(), 16U);
}

TEST_F(Peer, BadRequestsEndAtMostTheirLane) {
  start(true);
  const PeerAccess access = job.peer_access();
  Lane lane = connect_lane(access.daemon, access.ticket, kPeerLane);
  const auto failure_of = [&](Bytes names) -> std::string {
    protocol::Outgoing<wire::PeerRequest> request;
    request->setRead(protocol::as_data(names));
    send_message(lane, request.builder());
    protocol::Frame frame;
    lane.receive(frame.resize(lane.next_size()));
    Bytes rest = frame.bytes();
    return protocol::IncomingMessage(rest).root<wire::PeerReply>().getFailure();
  };
  const auto many = [](std::size_t count, std::uint32_t bytes) {
    return std::vector(count, ChunkDigest{9, 0, bytes});
  };
  EXPECT_TRUE(contains(failure_of(Data(23)), "whole chunks"));
  EXPECT_TRUE(contains(failure_of(std::as_bytes(std::span<const ChunkDigest>(many(65, 1)))), "64 at most"));
  EXPECT_TRUE(contains(failure_of(std::as_bytes(std::span<const ChunkDigest>(many(2, 1U << 31)))),
                       "exceeds the limit"));

  for (const Data& frame : {Data(64, std::byte{0xff}), Data(3), Data(20 * kKiB)}) {
    lane = connect_lane(access.daemon, access.ticket, kPeerLane);
    lane.send(frame);
    EXPECT_TRUE(fails([&] { lane.next_size(); }, ErrorKind::disconnected, ""));
  }
  EXPECT_TRUE(job.download(kBase, {data.size()}).value() == data);
}

// One lane opens. Its other end has answered the hello, and is the test's to answer on.
class FakeServer : public testing::Test {
 protected:
  FakeServer() { reply(0); }

  void reply(std::uint64_t data_bytes, const char* failure = "") {
    protocol::Outgoing<wire::PeerReply> message;
    message->setDataBytes(data_bytes);
    message->setFailure(failure);
    send_message(ends.second, message.builder());
  }

  std::pair<Lane, Lane> ends = make_lane_pair(true);
  std::atomic<bool> taken = false;
  StateSource source{[this] {
    if (taken.exchange(true)) throw Error(ErrorKind::overloaded, "too many lanes");
    return std::move(ends.first);
  }};
};

TEST_F(FakeServer, ItsTextIsMadePrintableAndARefusalDoesNotLast) {
  reply(0, "no\x1b[2J");
  EXPECT_TRUE(fails([&] { source.survey(View::live); }, ErrorKind::failed, "no\\x1"));
  reply(0);
  EXPECT_TRUE(source.survey(View::live).chunks.empty());
}

TEST_F(FakeServer, ASurveyPastTheLimitIsRefusedUnread) {
  reply((peer::kMaxSurveyChunks + 1) * sizeof(ChunkDigest));
  EXPECT_TRUE(fails([&] { source.survey(View::live); }, ErrorKind::failed, "malformed"));
}

TEST_F(FakeServer, ASurveyOutOfOrderIsRefused) {
  const ChunkDigest chunks[] = {{2, 0, 8}, {1, 0, 8}};
  reply(sizeof chunks);
  ends.second.send(bytes_of(chunks));
  EXPECT_TRUE(fails([&] { source.survey(View::live); }, ErrorKind::failed, "malformed"));
}

TEST_F(FakeServer, DataOfAnotherSizeIsRefused) {
  const ChunkDigest chunk{1, 0, 8};
  reply(16);
  EXPECT_TRUE(fails([&] { source.read(View::live, {&chunk, 1}, ignore); }, ErrorKind::failed, "malformed"));
}

TEST_F(FakeServer, ShuttingDownEndsAWaitForAnAnswer) {
  std::jthread other;
  const auto shut_down = [&] { other = std::jthread([&] { source.shut_down(); }); };
  EXPECT_TRUE(fails([&] { source.survey(View::live, shut_down); }, ErrorKind::disconnected, "shut down"));
  EXPECT_TRUE(fails([&] { source.open(); }, ErrorKind::disconnected, "shut down"));
}

TEST(StateSource, ShuttingDownEndsAWaitForALane) {
  std::promise<void> never;
  StateSource source([ended = never.get_future().share()]() -> Lane {
    ended.wait();
    throw Error(ErrorKind::disconnected, "no answer");
  });
  const std::jthread other([&] {
    std::this_thread::sleep_for(50ms);
    source.shut_down();
  });
  EXPECT_TRUE(fails([&] { source.open(); }, ErrorKind::disconnected, "shut down"));
}

}  // namespace
}  // namespace dscuda::test
