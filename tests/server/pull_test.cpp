// Moving state from one real dscudasvr to another.
#include <atomic>
#include <thread>

#include "common/peer/state_source.h"
#include "tests/server/job.h"
#include "tests/support/expectations.h"

namespace dscuda::test {
namespace {

using digest::kChunkBytes;

constexpr std::uint64_t kCounter = raw(protocol::variable_address(1));
constexpr std::uint64_t kAll = UINT64_MAX;

struct Progress {
  std::uint64_t copied, remaining, state;
};

Progress progress_in(const Result& result) {
  Bytes rest = result.value();
  protocol::IncomingMessage message(rest);
  const auto progress = message.root<wire::PullProgress>();
  return {progress.getCopiedBytes(), progress.getRemainingBytes(), progress.getStateBytes()};
}

Result pull_from(Job& target, const PeerAccess& source, bool last, bool new_round = true,
                 std::uint64_t budget = kAll) {
  return target.ask([&](Command command) {
    auto pull = command.initPullState();
    peer::write_access(source, pull.initSource());
    pull.setLast(last);
    pull.setNewRound(new_round);
    pull.setBudgetBytes(budget);
  });
}

Result read_loose(Job& job) {
  return job.ask([](Command command) { command.setReadLooseState(); });
}

Result write_loose(Job& job, Bytes state) {
  return job.ask([](Command command) { command.setWriteLooseState(); }, state);
}

std::string obstacle_of(Job& job) {
  const Result result = read_loose(job);
  Bytes rest = result.value();
  return protocol::IncomingMessage(rest).root<wire::LooseState>().getObstacle();
}

// The parameter is Track.light.
class Pull : public testing::TestWithParam<bool> {
 protected:
  Pull() {
    for (Job* job : both) {
      job->track(0, GetParam());
      job->map(1, kBase, 2 * kPage).value();
    }
  }

  Result round(bool new_round = true, std::uint64_t budget = kAll) {
    return pull_from(target, source.peer_access(), false, new_round, budget);
  }
  Result last() { return pull_from(target, source.peer_access(), true); }

  TestDaemon daemon;
  Job source{daemon};
  Job target{daemon};
  Job* both[2] = {&source, &target};
};

INSTANTIATE_TEST_SUITE_P(, Pull, testing::Bool(),
                         [](const auto& light) { return light.param ? "Light" : "Full"; });

TEST_P(Pull, EveryKindOfRegionArrives) {
  const std::uint64_t created = kBase + 8 * kPage;
  const CUDA_ARRAY3D_DESCRIPTOR shape{300, 400, 0, CU_AD_FORMAT_UNSIGNED_INT16, 2, 0};
  for (Job* job : both) {
    job->create_memory(2, kPage);
    job->call<calls::cuArray3DCreate>({bytes_of(3ULL), bytes_of(shape)}).value();
    job->call<calls::cuMipmappedArrayCreate>({bytes_of(4ULL), bytes_of(shape), bytes_of(2U)}).value();
    job->call<calls::cuMipmappedArrayGetLevel>({bytes_of(5ULL), bytes_of(4ULL), bytes_of(1U)}).value();
    job->add_mirror(6, kBase, 5000);
    job->load(7, sample_image("movable"));
    job->find_function(8, 7, "count");
    job->find_variable(kCounter, 7, "counter");
    job->map(9, created, kPage, 2).value();
    job->release(2);
  }
  for (unsigned seed : {10, 20}) {
    const Data mapped = random_data(2 * kPage, seed), handle = random_data(kPage, seed + 1);
    const Data array = random_data(1200 * 400, seed + 2), level = random_data(600 * 200, seed + 3);
    source.upload(kBase, mapped).value();
    source.upload(created, handle).value();
    source.upload(0, array, 3, 400).value();
    source.upload(0, level, 5, 200).value();
    source.launch(8).value();
    source.synchronize().value();
    EXPECT_FALSE(source.collect().value().empty());
    EXPECT_EQ(obstacle_of(source), "");
    (seed == 10 ? round() : last()).value();

    EXPECT_TRUE(target.download(kBase, {2 * kPage}).value() == mapped);
    EXPECT_TRUE(target.download(created, {kPage}).value() == handle);
    EXPECT_TRUE(target.download(0, {1200, 400}, false, 3).value() == array);
    EXPECT_TRUE(target.download(0, {600, 200}, false, 5).value() == level);
    EXPECT_TRUE(target.collect().value().empty());  // The twin came too.
    EXPECT_EQ(target.download(kCounter, {4}).as<int>().at(0), seed == 10 ? 5 + 'c' : 5 + 2 * 'c');
  }
}

TEST_P(Pull, OnlyWhatDiffersIsCopiedAndZerosAreNot) {
  const Data data = random_data(2 * kPage, 1);
  source.upload(kBase, data).value();
  source.synchronize().value();
  EXPECT_EQ(progress_in(round()).copied, data.size());
  EXPECT_EQ(progress_in(round()).copied, 0U);

  source.upload(kBase + kChunkBytes, Data(2 * kChunkBytes)).value();
  source.upload(kBase + 5 * kChunkBytes + 7, Data(3)).value();
  source.synchronize().value();
  const Progress progress = progress_in(last());
  EXPECT_EQ(progress.copied, kChunkBytes);
  EXPECT_EQ(progress.state, data.size());
  EXPECT_TRUE(target.download(kBase, {data.size()}).value() == source.download(kBase, {data.size()}).value());
}

TEST_P(Pull, ARoundGoesOnWhereItsBudgetEnded) {
  const Data data = random_data(2 * kPage, 2);
  source.upload(kBase, data).value();
  source.synchronize().value();
  for (std::size_t left = data.size(); left > 0; left -= kMiB) {
    const Progress progress = progress_in(round(left == data.size(), kMiB - 1));
    ASSERT_EQ(progress.copied, kMiB);
    ASSERT_EQ(progress.remaining, left - kMiB);
  }
  EXPECT_EQ(progress_in(round(false)).copied, 0U);
  EXPECT_TRUE(target.download(kBase, {data.size()}).value() == data);
}

TEST_P(Pull, RegionsMayGoInTheMiddleOfARound) {
  for (Job* job : both) job->map(2, kBase + 2 * kPage, kPage).value();
  source.upload(kBase, random_data(3 * kPage, 3)).value();
  source.synchronize().value();
  EXPECT_EQ(progress_in(round(true, 0)).remaining, 3 * kPage);
  source.release(1);
  target.release(2);
  EXPECT_EQ(progress_in(round(false)).remaining, 0U);
  EXPECT_TRUE(target.download(kBase, {2 * kPage}).value() == Data(2 * kPage));
}

TEST_P(Pull, OnlyTheLastMindsRegionsThatOneServerLacks) {
  for (Job* job : both) {
    job->map(2, kBase + 2 * kPage, kPage).value();
    round().value();
    EXPECT_TRUE(contains(last().message, "differ in the job's object 2"));
    job->release(2);
  }
  source.map(3, kBase + 2 * kPage, kPage).value();
  target.map(3, kBase + 2 * kPage, 2 * kPage).value();
  EXPECT_EQ(last().status, CUDA_ERROR_ILLEGAL_STATE);
  for (Job* job : both) job->release(3);
  last().value();
}

TEST_P(Pull, TheSourceMayMapAndReleaseMeanwhile) {
  const Data data = random_data(kPage, 4);
  const CUDA_ARRAY3D_DESCRIPTOR shape{64, 64, 0, CU_AD_FORMAT_FLOAT, 1, 0};
  std::atomic<bool> done = false;
  std::jthread puller([&] {
    while (!done) EXPECT_EQ(round().message, "");
  });
  for (std::uint64_t id = 10; id < 130; id += 3) {
    EXPECT_EQ(source.map(id, kBase + 2 * kPage, kPage).status, CUDA_SUCCESS);
    source.call<calls::cuArray3DCreate>({bytes_of(id + 1), bytes_of(shape)});
    source.load(id + 2, sample_image("movable"));
    source.upload(kBase + id, Bytes(data).first(kMiB));
    EXPECT_EQ(source.synchronize().status, CUDA_SUCCESS);
    for (const std::uint64_t each : {id, id + 1, id + 2}) source.release(each);
  }
  done = true;
  puller.join();
  last().value();
  EXPECT_EQ(target.digest(), source.digest());
}

TEST_P(Pull, TheLastFailsIfTheSourceIsNotAtRest) {
  const std::jthread writer([&](const std::stop_token& stop) {
    for (std::uint64_t n = 1; !stop.stop_requested(); ++n) source.upload(kBase, bytes_of(n));
  });
  Result result;
  while (result.status == CUDA_SUCCESS) result = last();
  EXPECT_TRUE(contains(result.message, "chunk 0 of the job's object 1 still differs"));
}

TEST_P(Pull, AWaitingFailureMovesAndStays) {
  source.post([](Command command) { command.initLaunch().setFunction(99); });
  const Data loose = read_loose(source).value();
  EXPECT_EQ(write_loose(target, Bytes(loose).first(8)).status, CUDA_ERROR_INVALID_VALUE);
  write_loose(target, loose).value();
  for (Job* job : both) {
    job->ask([](Command command) {
         command.initSynchronize().setDevice();
         command.getSynchronize().setKeepFailure(true);
       })
        .value();
    const Result result = job->synchronize();
    EXPECT_EQ(result.status, CUDA_ERROR_INVALID_HANDLE);
    EXPECT_TRUE(contains(result.message, "queued command"));
    EXPECT_EQ(job->synchronize().status, CUDA_SUCCESS);
  }
}

TEST_P(Pull, ObstaclesAreNamedForAsLongAsTheyLast) {
  source.load(2, sample_image("heap"));
  EXPECT_TRUE(contains(obstacle_of(source), "in-kernel heap"));
  EXPECT_TRUE(
      contains(peer::StateSource(source.peer_access()).survey(peer::View::live).obstacle, "in-kernel heap"));
  EXPECT_EQ(round().status, GetParam() ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS);
  source.release(2);

  source.load(3, sample_image("movable"));
  const std::uint64_t address = source.find_variable(kCounter, 3, "counter");
  source.upload(kBase + kPage, bytes_of(address)).value();
  EXPECT_TRUE(contains(obstacle_of(source), "the variable counter"));
  source.upload(kBase + kPage, Data(8)).value();
  EXPECT_EQ(obstacle_of(source), "");
}

TEST_P(Pull, ASourceThatCannotBeUsedIsAnError) {
  PeerAccess stranger = source.peer_access();
  stranger.ticket.id[0] ^= std::byte{1};
  EXPECT_EQ(pull_from(target, stranger, false).status, CUDA_ERROR_NOT_PERMITTED);
  EXPECT_EQ(target.ask([](Command command) { command.initPullState(); }).status, CUDA_ERROR_INVALID_VALUE);

  Job other(daemon);
  EXPECT_TRUE(contains(pull_from(target, other.peer_access(), false).message, "does not track"));
  other.track(0, !GetParam());
  EXPECT_TRUE(contains(pull_from(target, other.peer_access(), false).message, "only one of the two"));

  round().value();
  source.load(2, sample_image("movable"));
  source.find_function(3, 2, "store");
  source.launch(3, {kBase + 64 * kPage, 1});
  EXPECT_EQ(source.synchronize().status, CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_TRUE(contains(round().message, "CUDA_ERROR_ILLEGAL_ADDRESS"));
  EXPECT_EQ(source.synchronize().status, CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(target.synchronize().status, CUDA_SUCCESS);
}

TEST_P(Pull, ASourceThatHasGoneIsAnError) {
  std::optional<Job> brief(daemon);
  brief->track(0, GetParam());
  const PeerAccess access = brief->peer_access();
  pull_from(target, access, false).value();
  brief.reset();
  Result result;
  while (result.status == CUDA_SUCCESS) result = pull_from(target, access, false);
  EXPECT_TRUE(contains(result.message, "cannot read the job's state"));
}

TEST(Light, ChangesNothingForTheJob) {
  const TestDaemon daemon;
  Job job(daemon);
  job.track(0, true);
  job.map(1, kBase, kPage).value();
  const Data data = random_data(100, 5);
  job.upload(kBase, data).value();
  job.ask([](Command command) {
       command.initReuse().setAddress(kBase);
       command.getReuse().setBytes(kPage);
     })
      .value();
  EXPECT_EQ(job.download(kBase, {100}).value(), data);
  EXPECT_EQ(job.load(2, sample_image("heap")), "");
  job.save().value();
  EXPECT_TRUE(contains(job.restore().message, "tracked in full"));
}

TEST(Light, ALargeImageIsStillKnownOnceTheCacheHasLostIt) {
  const TestDaemon daemon;
  Job job(daemon);
  job.track(0, true);
  std::string ptx =
      ".version 7.0\n.target sm_75\n.address_size 64\n.visible .global .align 4 .u32 kept = 7;\n";
  ptx.append(kMiB, ' ').push_back('\0');
  job.load(1, std::as_bytes(std::span(ptx)));
  std::vector<std::filesystem::path> cached;
  for (const auto& file : std::filesystem::recursive_directory_iterator(daemon.state_dir())) {
    if (file.path().extension() == ".v1") cached.push_back(file);
  }
  ASSERT_EQ(cached.size(), 1U);
  std::filesystem::remove(cached[0]);
  EXPECT_EQ(job.chunks().as<digest::ChunkDigest>(),
            (std::vector<digest::ChunkDigest>{{1, 0, 4, digest::of_word(7, 0)}}));
}

}  // namespace
}  // namespace dscuda::test
