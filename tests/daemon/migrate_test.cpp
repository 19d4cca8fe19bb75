// dscudactl migrate and kill, with the test in the place of the job's client.
#include <csignal>

#include "tests/daemon/pool_fixture.h"

namespace dscuda::test {
namespace {

class Migrate : public PoolFixture {
 protected:
  void SetUp() override { start_pool({"--emulate", "2"}); }
};

TEST_F(Migrate, ReportsTheMoveAndListsOneJobMeanwhile) {
  MockClient source(*daemon, "3fa9c0");
  Subprocess ctl = begin({"migrate", "3f", "--to", other->server(1), "--json"});
  const ReceivedOrder order = source.next_order();
  EXPECT_EQ(order.text, other->server(1));
  EXPECT_TRUE(order.hints.empty());

  const MockClient target(*other, "3fa9c0", 1);
  const auto jobs = listing("jobs");
  ASSERT_EQ(jobs.size(), 1U);
  EXPECT_EQ(jobs[0]["state"], "moving");
  ASSERT_EQ(jobs[0]["servers"].size(), 1U);
  EXPECT_EQ(jobs[0]["servers"][0]["server"], daemon->server());
  EXPECT_EQ(jobs[0]["servers"][0]["moving_to"], other->server(1));
  EXPECT_TRUE(ends_with(begin({"migrate", "3f"}).wait(), 5, "already moving"));

  source.report(order.id, Phase::MOVED, order.text);
  const Outcome outcome = ctl.wait();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.err, "");
  const auto result = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(result["id"], "3fa9c0");
  EXPECT_EQ(result["from"], daemon->server());
  EXPECT_EQ(result["to"], other->server(1));
  EXPECT_EQ(result["pause_ms"], 1.5);
  EXPECT_EQ(result["copied_bytes"], MockClient::kCopiedBytes);

  // This client has not closed its old server, which is neither listed nor left to it.
  const auto after = listing("jobs");
  ASSERT_EQ(after[0]["servers"].size(), 1U);
  EXPECT_EQ(after[0]["servers"][0]["server"], other->server(1));
  EXPECT_TRUE(is_cut(source.commands));
}

TEST_F(Migrate, GoesBackAndForthByItsHints) {
  auto home = std::make_unique<MockClient>(*daemon);
  for (int i = 0; i < 20; ++i) {
    const TestDaemon& to = i % 2 == 0 ? *other : *daemon;
    Subprocess ctl = begin({"migrate", "job"});
    ReceivedOrder order = home->next_order();
    std::sort(order.hints.begin(), order.hints.end());
    ASSERT_EQ(order.hints, (std::vector{to.server(0), to.server(1)}));
    auto next = std::make_unique<MockClient>(to);
    home->report(order.id, Phase::MOVED, to.server());
    home = std::move(next);
    ASSERT_TRUE(ends_with(ctl.wait(), 0, "to " + to.server() + ": copied 3.0 MiB"));
  }
}

TEST_F(Migrate, AFailedMovesTargetIsNotTakenForTheJob) {
  MockClient source(*daemon);
  Subprocess first = begin({"migrate", "job"});
  const ReceivedOrder order = source.next_order();
  const MockClient half_made(*other);
  source.report(order.id, Phase::FAILED, "the target is full\033[2J");
  EXPECT_TRUE(ends_with(first.wait(), 5, "the target is full\\x1b[2J"));
  Subprocess second = begin({"migrate", "job", "--to", other->server(1)});
  source.leave_for(other->server(1));
  EXPECT_TRUE(ends_with(second.wait(), 0, "from " + daemon->server()));
}

TEST_F(Migrate, NeedsToKnowWhichJobAndWhichServer) {
  MockClient first(*daemon, "ab");
  MockClient second(*other, "ab", 1);
  const MockClient longer(*daemon, "abc");
  EXPECT_TRUE(ends_with(begin({"migrate", "x"}).wait(), 4, "no job 'x'"));
  EXPECT_TRUE(ends_with(begin({"migrate", "a"}).wait(), 4, "/abc"));
  EXPECT_TRUE(ends_with(begin({"migrate", "ab"}).wait(), 2, daemon->server() + " " + other->server(1)));
  EXPECT_TRUE(ends_with(begin({"migrate", "ab", "--from", other->server(0)}).wait(), 4, "no server there"));
  Subprocess ctl = begin({"migrate", "ab", "--from", "localhost@" + std::to_string(other->port())});
  second.leave_for(daemon->server(1));
  EXPECT_TRUE(ends_with(ctl.wait(), 0, "from " + other->server(1)));
  EXPECT_FALSE(first.order_lane.readable({}));
}

TEST_F(Migrate, MovesAllServersOfOneNodeInTurn) {
  MockClient first(*daemon, "job", 0);
  MockClient second(*daemon, "job", 1);
  EXPECT_TRUE(ends_with(begin({"migrate", "job", "--to", other->server()}).wait(), 2, "--from"));
  Subprocess ctl = begin({"migrate", "job", "--json"});
  first.leave_for(other->server(1));
  const ReceivedOrder order = second.next_order();
  EXPECT_EQ(order.hints, (std::vector{other->server(0), other->server(1)}));
  second.report(order.id, Phase::MOVED, other->server(0));
  const auto result = nlohmann::json::parse(ctl.wait().out);
  EXPECT_EQ(result["moves"].size(), 2U);
  EXPECT_EQ(result["copied_bytes"], 2 * MockClient::kCopiedBytes);
}

TEST_F(Migrate, CtrlCCancels) {
  MockClient source(*daemon);
  Subprocess ctl = begin({"migrate", "job"});
  const ReceivedOrder move = source.next_order();
  ctl.signal(SIGINT);
  const ReceivedOrder cancel = source.next_order();
  EXPECT_EQ(cancel.kind, orders::Order::CANCEL);
  EXPECT_EQ(cancel.id, move.id);
  source.report(move.id, Phase::FAILED, "the move was cancelled");
  EXPECT_TRUE(ends_with(ctl.wait(), 130, "cancelled"));
  EXPECT_TRUE(echoes(source.commands));
}

TEST_F(Migrate, ASilentOrGarbledClientIsGivenUpOn) {
  MockClient source(*daemon);
  Subprocess ctl = begin({"migrate", "job", "--timeout", "1"});
  const ReceivedOrder move = source.next_order();
  source.order_lane.send(bytes_of("no report"));
  source.report(move.id, static_cast<Phase>(99), "");
  source.report(move.id + 1, Phase::FAILED, "another move");
  EXPECT_TRUE(ends_with(ctl.wait(), 5, "suspended"));
  EXPECT_EQ(source.next_order().kind, orders::Order::CANCEL);
  EXPECT_TRUE(echoes(source.commands));
}

TEST_F(Migrate, ASourceThatDiesIsReported) {
  for (const bool whole_daemon : {false, true}) {
    MockClient source(*daemon);
    Subprocess ctl = begin({"migrate", "job"});
    source.report(source.next_order().id, Phase::COPYING, other->server());
    kill(whole_daemon ? daemon->pid() : daemon->job_server_pids().at(0), SIGKILL);
    EXPECT_TRUE(whole_daemon ? ends_with(ctl.wait(), 3, "cannot reach")
                             : ends_with(ctl.wait(), 5, "signal 9"));
  }
}

TEST_F(Migrate, RefusesBadArguments) {
  for (const auto& words : {std::vector<std::string>{"migrate"},
                            {"migrate", ""},
                            {"migrate", "a", "b"},
                            {"migrate", "a", "--to", "x,y"},
                            {"migrate", "a", "--to", "x:y"},
                            {"migrate", "a", "--from", "auto"},
                            {"migrate", "a", "--timeout", "0"},
                            {"kill"},
                            {"drain", "auto"},
                            {"drain", "--timeout", "soon"},
                            {"top", "--interval", "nan"}}) {
    EXPECT_EQ(begin(words).wait().status, 2) << words.back();
  }
  const MockClient job(*daemon);
  const DaemonClient client(server(), std::nullopt);
  const std::uint64_t serial = client.jobs().at(0).serial;
  EXPECT_TRUE(fails([&] { client.move_job(serial, "a\nb", {}, 0); }, ErrorKind::failed, "HOST"));
  EXPECT_TRUE(fails([&] { client.move_job(serial + 1, "", {}, 0); }, ErrorKind::failed, "left"));
  EXPECT_TRUE(fails([&] { client.follow_move(1); }, ErrorKind::failed, "no such move"));
}

TEST_F(Migrate, KillTellsTheJobAndThenEndsItEverywhere) {
  MockClient first(*daemon);
  MockClient second(*other);
  MockClient bystander(*daemon, "bystander");
  EXPECT_TRUE(ends_with(begin({"kill", "job"}).wait(), 0, daemon->server() + " " + other->server()));
  for (MockClient* client : {&first, &second}) {
    const ReceivedOrder order = client->next_order();
    EXPECT_EQ(order.kind, orders::Order::END);
    EXPECT_TRUE(contains(order.text, "dscudactl kill"));
    EXPECT_TRUE(is_cut(client->commands));
  }
  EXPECT_TRUE(echoes(bystander.commands));
  EXPECT_EQ(listing("jobs").size(), 1U);
}

}  // namespace
}  // namespace dscuda::test
