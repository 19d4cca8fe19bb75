#include "client/remote/inbox.h"

#include <gtest/gtest.h>

#include "client/recovery/patient_wait.h"

namespace dscuda::client {
namespace {

using namespace std::chrono_literals;

class Inboxes : public testing::Test {
 protected:
  void TearDown() override { lanes.first.shut_down(); }

  std::pair<Lane, Lane> lanes = make_lane_pair(false);
  protocol::Stripes stripes{1, 0, [](unsigned) { return make_lane_pair(false).first; }};
  Report report;
  Inbox inbox{lanes.first, stripes, report, [](const std::string&) { return CudaError(CUDA_ERROR_UNKNOWN); }};
};

TEST_F(Inboxes, AReplyThatAWaiterReadAheadIsDelivered) {
  bool delivered = true;
  for (std::uint64_t sequence = 1; sequence < 100 && delivered; sequence += 2) {
    const std::array completions{std::make_shared<Completion>(), std::make_shared<Completion>()};
    std::array<protocol::Frame, 2> frames;
    for (const unsigned i : {0U, 1U}) {
      inbox.expect(sequence + i, completions[i]);
      protocol::Outgoing<wire::Reply> reply;
      reply->setSequence(sequence + i);
      frames[i].append(reply.builder());
    }
    inbox.read_in_background();
    std::this_thread::sleep_for(1ms);  // So that the background thread is asleep.
    lanes.second.send(std::array<Bytes, 2>{frames[0].bytes(), frames[1].bytes()});
    inbox.wait(*completions[0]);
    delivered = await_until(*completions[1], std::chrono::steady_clock::now() + 30s);
  }
  EXPECT_TRUE(delivered);
}

TEST_F(Inboxes, AStatusBeyondCudasBecomesUnknown) {
  std::uint64_t sequence = 0;
  for (const auto& [sent, seen] :
       {std::pair{2, CUDA_ERROR_OUT_OF_MEMORY}, {1 << 20, CUDA_ERROR_UNKNOWN}, {-1, CUDA_ERROR_UNKNOWN}}) {
    const auto completion = std::make_shared<Completion>();
    inbox.expect(++sequence, completion);
    protocol::Outgoing<wire::Reply> reply;
    reply->setSequence(sequence);
    reply->setStatus(sent);
    protocol::Frame frame;
    frame.append(reply.builder());
    lanes.second.send(frame.bytes());
    inbox.wait(*completion);
    EXPECT_EQ(completion->status, seen);
  }
}

}  // namespace
}  // namespace dscuda::client
