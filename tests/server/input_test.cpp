// Commands that are wrong fail alone; a broken protocol ends only its own job.
#include <climits>
#include <cstring>

#include "common/protocol/limits.h"
#include "tests/server/job.h"
#include "tests/support/expectations.h"

namespace dscuda::test {
namespace {

class Input : public testing::Test {
 protected:
  Input() { job.map(1, kBase, kPage).value(); }

  void expect_job_ends(const char* logged) {
    EXPECT_TRUE(fails([&] { job.synchronize(); }, ErrorKind::disconnected, ""));
    EXPECT_TRUE(eventually([&] { return bool(contains(daemon.log(), logged)); })) << daemon.log();
    EXPECT_EQ(Job(daemon).synchronize().status, CUDA_SUCCESS);
  }

  TestDaemon daemon;
  Job job{daemon};
};

TEST_F(Input, RangesMustLieInTheJobsMappings) {
  job.map(2, kBase + kPage, kPage).value();
  job.map(3, kBase + 3 * kPage, kPage).value();
  EXPECT_EQ(job.download(kBase + kPage - 4, {8}).status, CUDA_SUCCESS);
  const std::pair<std::uint64_t, Extent> outside[] = {{0, {1}},
                                                      {kBase - 1, {2}},
                                                      {kBase + 2 * kPage - 1, {2}},
                                                      {kBase, {4 * kPage}},
                                                      {kBase, {UINT64_MAX}},
                                                      {kBase, {1ULL << 40, 1ULL << 40}},
                                                      {kBase + 2 * kPage - 100, {64, 2}},
                                                      {kBase, {0}}};
  for (const auto& [address, extent] : outside) {
    for (const bool digest_only : {false, true}) {
      EXPECT_EQ(job.download(address, extent, digest_only).status, CUDA_ERROR_INVALID_VALUE) << address;
    }
  }
  for (const std::size_t size : {8UL, 100 * kKiB, 3 * kMiB}) {
    EXPECT_EQ(job.upload(kBase + 2 * kPage - 4, Data(size)).status, CUDA_ERROR_INVALID_VALUE);
  }
  EXPECT_EQ(job.map(4, kBase - kPage, kPage).status, CUDA_ERROR_INVALID_VALUE);
  job.release(1);
  EXPECT_EQ(job.download(kBase, {1}).status, CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Input, ARangeMustLieInItsVariable) {
  constexpr std::uint64_t kVariable = raw(protocol::variable_address(1));
  job.load(2, sample_image());
  job.find_variable(kVariable, 2, "counter");
  EXPECT_EQ(job.download(kVariable, {4}).as<int>().at(0), 5);
  EXPECT_EQ(job.download(kVariable + 1, {4}).status, CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Input, AFillIsOfWholeElements) {
  const Result result = job.ask([](Command command) {
    auto fill = command.initFill();
    fill.initTo().setAddress(kBase);
    fill.initExtent().setWidthBytes(6);
    fill.getExtent().setHeight(1);
    fill.getExtent().setDepth(1);
    fill.setElementBytes(4);
  });
  EXPECT_EQ(result.status, CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Input, HandlesMustBeKnownAndOfTheRightKind) {
  for (const std::uint64_t id : {1, 99}) {
    EXPECT_EQ(job.launch(id).status, CUDA_ERROR_INVALID_HANDLE);
    EXPECT_EQ(job.download(0, {4}, false, id).status, CUDA_ERROR_INVALID_HANDLE);
    EXPECT_EQ(job.map(5, kBase + kPage, kPage, id).status, CUDA_ERROR_INVALID_HANDLE);
    EXPECT_EQ(job.ask([&](Command command) { command.setStream(id); }).status, CUDA_ERROR_INVALID_HANDLE);
    EXPECT_EQ(job.call<calls::cuGraphLaunch>({bytes_of(id), bytes_of(0ULL)}).status,
              CUDA_ERROR_INVALID_HANDLE);
  }
  EXPECT_EQ(job.download(raw(protocol::variable_address(7)), {1}).status, CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(job.map(1, kBase + kPage, kPage).status, CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(Input, ACallMustBeKnownAndComplete) {
  EXPECT_TRUE(
      contains(job.ask([](Command command) { command.initCall().setId(1); }).message, "Update dscudad"));
  EXPECT_EQ(job.call<calls::cuEventCreate>({bytes_of(2ULL)}).status, CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(job.call<calls::cuMemGetInfo>({bytes_of(2ULL)}).status, CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Input, AnIntegerThatNamesNothingIsRefusedWhereAnEnumIsDue) {
  for (const int number : {-1, 1 << 20, INT_MAX}) {
    CUDA_ARRAY3D_DESCRIPTOR shape{.Width = 8, .Height = 8, .NumChannels = 1};
    std::memcpy(&shape.Format, &number, sizeof number);
    EXPECT_NE(job.call<calls::cuArray3DCreate>({bytes_of(2ULL), bytes_of(shape)}).status, CUDA_SUCCESS);
    EXPECT_NE(job.call<calls::cuCtxGetLimit>({bytes_of(number)}).status, CUDA_SUCCESS);
    EXPECT_NE(job.call<calls::cuCtxSetLimit>({bytes_of(number), bytes_of(1024UL)}).status, CUDA_SUCCESS);
    EXPECT_EQ(job.synchronize().status, CUDA_SUCCESS);
  }
}

TEST_F(Input, AQueuedFailureIsReportedOnce) {
  job.post([](Command command) { command.initLaunch().setFunction(99); });
  EXPECT_TRUE(contains(job.synchronize().message, "queued command (LAUNCH)"));
  EXPECT_EQ(job.synchronize().status, CUDA_SUCCESS);
}

TEST_F(Input, AFailureThatIsHandedOverMustBeOneOfCudas) {
  Job tracked(daemon);
  tracked.track();
  for (const int status : {-524288, 1000}) {
    protocol::Outgoing<wire::LooseState> loose;
    loose->setFailureStatus(status);
    protocol::Frame frame;
    frame.append(loose.builder());
    EXPECT_EQ(tracked.ask([](Command command) { command.setWriteLooseState(); }, frame.bytes()).status,
              CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(tracked.synchronize().status, CUDA_SUCCESS);
  }
}

TEST_F(Input, AnImageThatIsCutShortIsRefused) {
  const Data image = sample_image();
  EXPECT_THROW(job.load(2, Bytes(image).first(image.size() / 2)), CudaError);
  EXPECT_EQ(job.synchronize().status, CUDA_SUCCESS);
}

TEST_F(Input, AMalformedCommandEndsTheJob) {
  job.main_lane().send(Bytes(Data(64, std::byte{0x7f})));
  expect_job_ends("malformed command");
}

TEST_F(Input, DataLargerThanAnyDeviceEndsTheJob) {
  job.post([](Command command) { command.setDataBytes(UINT64_MAX); });
  expect_job_ends("larger than any device");
}

TEST_F(Input, MissingDataEndsTheJob) {
  job.post([](Command command) { command.setDataBytes(100); });
  expect_job_ends("a frame ends before");
}

}  // namespace
}  // namespace dscuda::test
