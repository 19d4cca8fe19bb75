// The commands that serve replicas, on a real dscudasvr.
#include "common/digest/digest.h"
#include "common/mirror/page_change.h"
#include "tests/server/job.h"
#include "tests/support/expectations.h"

namespace dscuda::test {
namespace {

using digest::ChunkDigest;
using digest::kChunkBytes;

constexpr std::uint64_t kVariable = raw(protocol::variable_address(1));

std::uint64_t digest_of(Bytes bytes) { return digest::of_bytes(bytes.data(), bytes.size()); }

void name_chunks(capnp::List<wire::ChunkName>::Builder names, const std::vector<ChunkDigest>& chunks) {
  for (unsigned i = 0; i < chunks.size(); ++i) {
    names[i].setRegion(chunks[i].region);
    names[i].setIndex(chunks[i].index);
  }
}

Result read_state(Job& job, const std::vector<ChunkDigest>& chunks) {
  return job.ask([&](Command command) { name_chunks(command.initReadState(chunks.size()), chunks); });
}

Result write_state(Job& job, const std::vector<ChunkDigest>& chunks, Bytes data) {
  return job.ask([&](Command command) { name_chunks(command.initWriteState(chunks.size()), chunks); }, data);
}

class State : public testing::Test {
 protected:
  State() {
    job.track();
    job.map(1, kBase, 2 * kPage).value();
  }

  TestDaemon daemon;
  Job job{daemon};
};

TEST_F(State, ADownloadsDigestIsThatOfItsBytes) {
  const Data data = random_data(2 * kPage, 1);
  job.upload(kBase, data).value();
  for (const std::size_t size : {1, 13, 16384, 16385, 65536, 100003, 1048583}) {
    for (const std::size_t offset : {std::size_t{0}, std::size_t{3}, std::size_t{8}, data.size() - size}) {
      EXPECT_EQ(job.download(kBase + offset, {size}, true).word(),
                digest_of(Bytes(data).subspan(offset, size)))
          << size << " at " << offset;
    }
  }
  EXPECT_EQ(job.download(kBase, {501, 70}, true).word(), digest_of(job.download(kBase, {501, 70}).value()));
}

TEST_F(State, ItsDigestIsTheSumOverChunks) {
  EXPECT_EQ(job.digest(), 0U);
  const Data data = random_data(2 * kPage, 2);
  job.upload(kBase, data).value();
  const auto chunks = job.chunks().as<ChunkDigest>();
  ASSERT_EQ(chunks.size(), data.size() / kChunkBytes);
  std::uint64_t sum = 0;
  for (unsigned i = 0; i < chunks.size(); ++i) {
    EXPECT_EQ(chunks[i],
              (ChunkDigest{1, i, kChunkBytes, digest_of(Bytes(data).subspan(i * kChunkBytes, kChunkBytes))}));
    sum += digest::of_chunk(chunks[i]);
  }
  EXPECT_EQ(job.digest({77}), sum);
  EXPECT_EQ(job.digest({1}), 0U);
  job.release(1);
  EXPECT_TRUE(job.chunks().value().empty());
}

TEST_F(State, EachSlotRestoresItsOwnAndNewerRegionsBecomeZeros) {
  const Data first = random_data(kPage + 5, 3);
  const Data second = random_data(2 * kPage, 4);
  job.upload(kBase, second).value();
  job.save(0).value();
  job.upload(kBase, Data(2 * kPage)).value();
  job.upload(kBase, first).value();
  job.save(0).value();
  const std::uint64_t saved = job.digest();
  job.upload(kBase, second).value();
  job.map(2, kBase + 2 * kPage, kPage).value();
  job.upload(kBase + 2 * kPage, random_data(99, 5)).value();
  job.save(1).value();

  job.restore(0).value();
  EXPECT_EQ(job.digest(), saved);
  Data expected = first;
  expected.resize(3 * kPage);
  EXPECT_TRUE(job.download(kBase, {3 * kPage}).value() == expected);
  job.restore(1).value();
  EXPECT_TRUE(job.download(kBase, {2 * kPage}).value() == second);
  EXPECT_EQ(job.download(kBase + 2 * kPage, {99}).value(), random_data(99, 5));
}

TEST_F(State, AnEmptySlotIsAnError) {
  EXPECT_TRUE(contains(job.restore(0).message, "no snapshot"));
  job.save(0).value();
  job.ask([](Command command) { command.setDropState(0); }).value();
  EXPECT_EQ(job.restore(0).status, CUDA_ERROR_ILLEGAL_STATE);
  EXPECT_EQ(job.save(2).status, CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(job.restore(255).status, CUDA_ERROR_INVALID_VALUE);
}

TEST_F(State, CreatedMemoryCountsWhileUnmappedAndWhileOnlyMapped) {
  const std::uint64_t at = kBase + 8 * kPage;
  const Data data = random_data(1000, 6);
  job.create_memory(2, kPage);
  job.map(3, at, kPage, 2).value();
  job.upload(at, data).value();
  const std::uint64_t full = job.digest();
  job.release(3);
  EXPECT_NE(full, 0U);
  EXPECT_EQ(job.digest(), full);
  job.save().value();
  job.map(4, at, kPage, 2).value();
  job.release(2);
  job.upload(at, random_data(1000, 7)).value();
  job.restore().value();
  EXPECT_EQ(job.download(at, {1000}).value(), data);
  job.release(4);
  EXPECT_EQ(job.digest(), 0U);
}

TEST_F(State, ArraysAndEveryLevelOfAMipmapAreRestored) {
  const CUDA_ARRAY3D_DESCRIPTOR shape{20, 6, 0, CU_AD_FORMAT_UNSIGNED_INT16, 2, 0};
  job.call<calls::cuArray3DCreate>({bytes_of(2ULL), bytes_of(shape)}).value();
  job.call<calls::cuMipmappedArrayCreate>({bytes_of(3ULL), bytes_of(shape), bytes_of(2U)}).value();
  job.call<calls::cuMipmappedArrayGetLevel>({bytes_of(4ULL), bytes_of(3ULL), bytes_of(1U)}).value();
  EXPECT_EQ(job.digest(), 0U);
  EXPECT_EQ(job.chunks().as<ChunkDigest>().back().bytes, 480U + 120U);

  const Data whole = random_data(480, 8);
  const Data level = random_data(120, 9);
  job.upload(0, whole, 2, 6).value();
  job.upload(0, level, 4, 3).value();
  job.save().value();
  job.upload(0, random_data(480, 10), 2, 6).value();
  job.upload(0, Data(120), 4, 3).value();
  job.restore().value();
  EXPECT_EQ(job.download(0, {80, 6}, false, 2).value(), whole);
  EXPECT_EQ(job.download(0, {40, 3}, false, 4).value(), level);
  EXPECT_EQ(job.download(0, {40, 3}, true, 4).word(), digest_of(level));
}

TEST_F(State, ModuleVariablesAreStateAndRepairAnotherServer) {
  Job other(daemon);
  other.track(1);
  other.map(1, kBase, 2 * kPage).value();
  for (Job* each : {&job, &other}) {
    each->save().value();
    EXPECT_EQ(each->load(2, sample_image()), "");
    each->find_function(3, 2, "bump");
    each->find_function(4, 2, "count");
    each->find_variable(kVariable, 2, "counter");
    EXPECT_EQ(each->digest(), 0U);
  }
  job.launch(4).value();
  job.launch(3, {kBase}).value();
  EXPECT_NE(job.digest({1}), 0U);

  const auto chunks = job.chunks().as<ChunkDigest>();
  EXPECT_EQ(chunks.back().bytes, 4U + 8U + 3U + 4U + 4U);
  write_state(other, chunks, read_state(job, chunks).value()).value();
  for (Job* each : {&job, &other}) each->launch(3, {kBase}).value();
  EXPECT_EQ(other.download(kBase, {4}).as<int>().at(0), 12);
  EXPECT_EQ(other.digest(), job.digest());

  job.restore().value();
  EXPECT_EQ(job.digest(), 0U);
  EXPECT_EQ(job.download(kVariable, {4}).as<int>().at(0), 5);
}

TEST_F(State, TheInKernelHeapIsReported) {
  EXPECT_EQ(job.load(2, sample_image("heap")), "the in-kernel heap");
}

TEST_F(State, ChunksMustExistBeFewAndMatchTheirData) {
  EXPECT_EQ(read_state(job, {{9, 0}}).status, CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(read_state(job, {{1, 16}}).status, CUDA_ERROR_INVALID_VALUE);
  EXPECT_TRUE(contains(read_state(job, std::vector<ChunkDigest>(65, {1, 0})).message, "limit of 64"));
  EXPECT_EQ(write_state(job, {{1, 0}}, random_data(kChunkBytes - 1, 1)).status, CUDA_ERROR_INVALID_VALUE);
  EXPECT_TRUE(contains(write_state(job, {{1, 0}}, Data(17 * kMiB)).message, "exceed the limit"));
  EXPECT_EQ(job.digest(), 0U);
}

TEST_F(State, AWaitingFailureIsPartOfASnapshot) {
  job.save(0).value();
  job.post([](Command command) { command.initLaunch().setFunction(99); });
  job.save(1).value();
  job.restore(0).value();
  EXPECT_EQ(job.synchronize().status, CUDA_SUCCESS);
  job.restore(1).value();
  EXPECT_EQ(job.synchronize().status, CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(State, AfterAKernelsFaultTheCommandsReportIt) {
  job.load(2, sample_image());
  job.find_function(3, 2, "store");
  job.save().value();
  job.launch(3, {kBase + 64 * kPage, 1});
  for (const Result& result : {job.chunks(), job.restore(), job.save(), job.self_test(1), job.collect()}) {
    EXPECT_EQ(result.status, CUDA_ERROR_ILLEGAL_ADDRESS);
  }
}

TEST_F(State, MuteDropsExactlyWhatIsPrintedUnderIt) {
  job.load(2, sample_image());
  job.find_function(3, 2, "say");
  for (std::uint64_t number = 1; number <= 3; ++number) {
    job.post([&](Command command) { command.setMute(number == 2); });
    job.launch(3, {number}).value();
  }
  job.digest();
  EXPECT_EQ(job.printed, "said 1\nsaid 3\n");
}

TEST_F(State, AnAliasIsTranslatedUpToTheVariablesEnd) {
  constexpr std::uint64_t kAlias = 0x7123456000;
  job.load(2, sample_image());
  job.find_function(3, 2, "store");
  const std::uint64_t address = job.find_variable(kVariable, 2, "counter");
  job.ask([](Command command) {
       command.initAliasVariable().setVariable(kVariable);
       command.getAliasVariable().setAddress(kAlias);
     })
      .value();
  const auto received = [&](std::uint64_t argument) {
    job.launch(3, {kBase, argument}).value();
    return job.download(kBase, {8}).word();
  };
  EXPECT_EQ(received(kAlias), address);
  EXPECT_EQ(received(kAlias + 4), address + 4);
  EXPECT_EQ(received(kAlias + 5), kAlias + 5);
  EXPECT_EQ(received(kAlias - 1), kAlias - 1);
  job.release(kVariable);
  EXPECT_EQ(received(kAlias), kAlias);
}

TEST_F(State, ChangesComeInOrderAndTheirTwinIsState) {
  const std::uint64_t at = kBase + 2 * kPage;
  const Data data = random_data(18 * kMiB - 100, 11);
  job.map(2, at, 18 * kMiB).value();
  job.add_mirror(3, kBase + 16, 5000);
  job.add_mirror(4, at, data.size());
  job.upload(kBase + 16 + 4096, random_data(9, 12)).value();
  job.upload(at, data).value();
  job.save().value();

  const Result answers[] = {job.collect(), job.collect()};
  auto changes = answers[0].as<mirror::PageChange>();
  EXPECT_GE(changes.size(), mirror::kChangesBeforeSequel);
  for (const auto& change : answers[1].as<mirror::PageChange>()) changes.push_back(change);
  ASSERT_EQ(changes.size(), 1 + 18 * kMiB / 4096);
  EXPECT_EQ(std::pair(changes[0].mirror, changes[0].offset), std::pair(3UL, 4096UL));
  for (std::size_t i = 1, offset = 0; i < changes.size(); ++i, offset += 4096) {
    ASSERT_EQ(std::pair(changes[i].mirror, changes[i].offset), std::pair(4UL, offset));
    ASSERT_EQ(std::memcmp(changes[i].data, &data[offset], std::min(4096UL, data.size() - offset)), 0);
  }
  EXPECT_TRUE(job.collect().value().empty());

  job.restore().value();
  for (const Result& answer : answers) EXPECT_EQ(job.collect(true).word(), digest_of(answer.data));
}

TEST_F(State, AGoodGpuPassesItsSelfTest) {
  EXPECT_EQ(job.self_test(5).as<std::uint64_t>(), std::vector<std::uint64_t>(5));
  EXPECT_EQ(job.self_test(1025).status, CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(job.digest(), 0U);
}

TEST(Track, ComesFirstAndOnce) {
  const TestDaemon daemon;
  Job job(daemon);
  EXPECT_TRUE(contains(job.save().message, "needs track"));
  job.map(1, kBase, kPage).value();
  EXPECT_THROW(job.track(), CudaError);
  job.release(1);
  job.track();
  EXPECT_THROW(job.track(), CudaError);
}

}  // namespace
}  // namespace dscuda::test
