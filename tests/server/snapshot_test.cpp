// Snapshots and peers when device memory is short. These run the server's parts in this process, where a test
// can take the device's memory without writing to it.
#include <future>
#include <thread>

#include "server/executor.h"
#include "tests/server/job.h"
#include "tests/support/expectations.h"

namespace dscuda::test {
namespace {

using namespace server;

class Snapshots : public testing::Test {
 protected:
  // A server leaves its window of addresses for the end of its process to free.
  ~Snapshots() override { cu.cuMemAddressFree(kBase, protocol::kWindowBytes); }

  std::size_t free_bytes() const {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cu.cuMemGetInfo(&free, &total));
    return free;
  }

  void write(CUdeviceptr to, const Data& data) const {
    check(cu.cuMemcpyHtoDAsync(to, data.data(), data.size(), nullptr));
    check(cu.cuCtxSynchronize());
  }

  Data read(CUdeviceptr from, std::size_t size) const {
    Data data(size);
    check(cu.cuMemcpyDtoHAsync(data.data(), from, size, nullptr));
    check(cu.cuCtxSynchronize());
    return data;
  }

  Backend backend{0, uses_real_gpu() ? 0U : 1U};
  const Driver& cu = backend.driver();
};

// The emulator does not use these two kernels otherwise.
TEST_F(Snapshots, TheKernelsForWholeRegionsAgreeWithTheCpu) {
  SystemKernels kernels(backend, false);
  const Data data = random_data(2 * digest::kChunkBytes, 1);
  const DeviceBuffer buffer(cu, data.size());
  write(buffer.address(), data);
  std::vector<DigestTask> tasks;
  for (const std::size_t size : {1, 8, 23, 8200, 262144}) tasks.push_back({buffer.address() + 256, size, 0});
  kernels.digest_each(tasks);
  for (const DigestTask& task : tasks) EXPECT_EQ(task.digest, digest::of_bytes(&data[256], task.bytes));

  constexpr std::size_t kBytes = 8 * 9001;
  kernels.exclusive_or(buffer.address(), buffer.address() + kBytes, kBytes / 8);
  kernels.finish();
  Data expected = data;
  for (std::size_t i = 0; i < kBytes; ++i) expected[i] ^= data[kBytes + i];
  EXPECT_TRUE(read(buffer.address(), data.size()) == expected);
}

TEST_F(Snapshots, OnAFullDeviceTheyAreKeptOnTheHost) {
  WarmKernels kernels(backend);
  JobState state(backend, kernels);
  state.start(Tracking::full);
  const Data data = random_data(kMiB + 77, 2);
  const DeviceBuffer buffer(cu, data.size());
  const DeviceBuffer rest(cu, free_bytes() - 128 * kMiB);
  state.add(ObjectId{1}, track_buffer(buffer, data.size()));
  for (const Data& contents : {random_data(data.size(), 3), Data(data.size()), data}) {
    write(buffer.address(), contents);
    state.save(0);
    EXPECT_FALSE(state.make_room().made);
    write(buffer.address(), random_data(data.size(), 4));
    state.restore(0);
    EXPECT_TRUE(read(buffer.address(), data.size()) == contents);
  }
}

// The emulator has no such arrays, so this one is only described.
TEST_F(Snapshots, AVideoArrayIsAnObstacleToALightJobAndRefusedToOthers) {
  Driver video = cu;
  video.cuArray3DGetDescriptor = [](CUDA_ARRAY3D_DESCRIPTOR* shape, CUarray) {
    *shape = {16, 16, 0, CU_AD_FORMAT_NV12, 3, 0};
    return CUDA_SUCCESS;
  };
  WarmKernels kernels(backend);
  JobState state(backend, kernels);
  state.start(Tracking::light);
  state.add(ObjectId{1}, track_array(video, nullptr, Kind::array));
  EXPECT_TRUE(state.digests().empty());
  EXPECT_EQ(state.obstacle({}), "the program has an array of the video format 0xb0");
  EXPECT_EQ(state.view(peer::View::live).survey().obstacle, state.obstacle({}));
  state.start(Tracking::full);
  EXPECT_THROW(state.add(ObjectId{2}, track_array(video, nullptr, Kind::array)), CudaError);
}

// An executor on a thread of this process. It ends when its client does.
class LocalServer {
 public:
  explicit LocalServer(const Backend& backend) {
    for (unsigned i = 0; i < protocol::kFirstDownLane + Job::kStripes; ++i)
      lanes_.push_back(make_lane_pair(false));
    thread_ = std::jthread([this, &backend] {
      backend.make_current();
      Executor executor(backend);
      started_.set_value(&executor);
      const UniqueFd output(dup(STDOUT_FILENO));
      server::Connection connection(std::move(lanes_[0].first),
                                    [this](unsigned i) { return std::move(lanes_[i].first); });
      dup2(output.get(), STDOUT_FILENO);  // The test's own output is not the device's.
      EXPECT_TRUE(
          fails([&] { executor.serve(connection, ModuleCache({}, 0)); }, ErrorKind::disconnected, ""));
    });
  }

  Lane take_lane(unsigned index) { return std::move(lanes_[index].second); }

  Lane connect_peer() {
    auto [near, far] = make_lane_pair(false);
    executor_.get()->add_peer(std::move(far));
    return std::move(near);
  }

 private:
  std::promise<Executor*> started_;
  const std::shared_future<Executor*> executor_ = started_.get_future();
  std::vector<std::pair<Lane, Lane>> lanes_;
  std::jthread thread_;
};

TEST_F(Snapshots, TheyMakeWayForTheJobsOwnMemory) {
  LocalServer server(backend);
  Job job([&](unsigned index) { return server.take_lane(index); });
  constexpr std::size_t kBytes = 32 * kMiB;
  const Data data = random_data(kMiB, 5);
  job.track();
  job.map(1, kBase, kBytes).value();
  job.upload(kBase, data).value();
  job.save().value();
  const DeviceBuffer rest(cu, free_bytes() - kBytes / 2);

  EXPECT_EQ(job.map(2, kBase + kBytes, kBytes).status, CUDA_SUCCESS);
  EXPECT_EQ(job.map(3, kBase + 2 * kBytes, kBytes).status, CUDA_ERROR_OUT_OF_MEMORY);
  job.upload(kBase, random_data(2 * kMiB, 6)).value();
  job.restore().value();
  EXPECT_TRUE(job.download(kBase, {kMiB}).value() == data);
  EXPECT_TRUE(job.download(kBase + kMiB, {kMiB}).value() == Data(kMiB));
}

TEST_F(Snapshots, APeerReadsThoseOfReleasedRegionsAfterTheyHaveMadeWay) {
  LocalServer server(backend);
  Job job([&](unsigned index) { return server.take_lane(index); });
  peer::StateSource source([&] { return server.connect_peer(); });
  constexpr std::size_t kBytes = 32 * kMiB;
  Data data = random_data(kMiB, 7);
  job.track();
  job.map(1, kBase, kBytes).value();
  job.upload(kBase, data).value();
  job.save().value();
  job.release(1);
  const auto chunks = source.survey(peer::View::snapshot).chunks;
  const DeviceBuffer rest(cu, free_bytes() - kBytes / 2);

  EXPECT_EQ(job.map(2, kBase, kBytes).status, CUDA_SUCCESS);
  data.resize(kBytes);
  EXPECT_TRUE(read_regions(source, peer::View::snapshot, chunks).at(1) == data);
}

TEST_F(Snapshots, ALightJobsShadowsComeWhenAskedForAndMakeWay) {
  LocalServer server(backend);
  Job job([&](unsigned index) { return server.take_lane(index); });
  peer::StateSource source([&] { return server.connect_peer(); });
  constexpr std::size_t kBytes = 32 * kMiB;
  const CUDA_ARRAY3D_DESCRIPTOR shape{4096, 2048, 0, CU_AD_FORMAT_FLOAT, 1, 0};
  job.track(0, true);
  const std::size_t before = free_bytes();
  job.call<calls::cuArray3DCreate>({bytes_of(1ULL), bytes_of(shape)}).value();
  EXPECT_LT(before - free_bytes(), 2 * kBytes);

  job.digest();
  const auto chunks = source.survey(peer::View::live).chunks;
  const DeviceBuffer rest(cu, free_bytes() - kBytes / 2);
  EXPECT_EQ(job.map(2, kBase, 2 * kBytes).status, CUDA_SUCCESS);
  EXPECT_TRUE(fails([&] { source.survey(peer::View::live); }, ErrorKind::failed, "too little free memory"));
  job.release(2);
  EXPECT_EQ(source.survey(peer::View::live).chunks, chunks);
}

}  // namespace
}  // namespace dscuda::test
