// Views that must have a certain handle.
#include <numeric>
#include <random>
#include <set>

#include "server/resources.h"
#include "server/views.h"
#include "tests/server/job.h"

namespace dscuda::test {
namespace {

using namespace server;

class Viewer {
 public:
  Viewer(const Backend& backend, bool holds_fillers)
      : memory(backend, objects), views_(backend, objects, memory, holds_fillers) {
    views_.note_array();
    const CUDA_ARRAY3D_DESCRIPTOR shape{4, 4, 0, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_SURFACE_LDST};
    CUarray array = nullptr;
    check(backend.driver().cuArray3DCreate(&array, &shape));
    array_ = own(array, backend.driver().cuArrayDestroy);
    objects.add(ObjectId{last_id}, Kind::array, array_);
  }
  ~Viewer() { objects = {}; }

  // From now on, in place of the array.
  void view_a_mipmap(const Driver& cu) {
    const CUDA_ARRAY3D_DESCRIPTOR shape{4, 4, 0, CU_AD_FORMAT_FLOAT, 1, 0};
    CUmipmappedArray mipmap = nullptr;
    check(cu.cuMipmappedArrayCreate(&mipmap, &shape, 2));
    viewed_type_ = CU_RESOURCE_TYPE_MIPMAPPED_ARRAY;
    viewed_id_ = ++last_id;
    objects.add(ObjectId{viewed_id_}, Kind::mipmap, own(mipmap, cu.cuMipmappedArrayDestroy));
  }

  // Over the array, unless an address is given.
  std::uint64_t create(std::uint64_t wanted, bool texture = true, std::uint64_t address = 0,
                       std::uint64_t bytes = 0) {
    const CUDA_TEXTURE_DESC sampling{};
    protocol::Outgoing<wire::CreateView> command;
    command->setId(++last_id);
    command->setHandle(wanted);
    command->setType(address != 0 ? CU_RESOURCE_TYPE_LINEAR : viewed_type_);
    command->setArray(viewed_id_);
    command->initRange().setAddress(address);
    command->getRange().setBytes(bytes);
    command->setFormat(CU_AD_FORMAT_FLOAT);
    command->setChannels(1);
    if (texture) command->setSampling(protocol::as_data(bytes_of(sampling)));
    return views_.create(command.root().asReader());
  }

  CUresult failure_of(std::uint64_t wanted, std::uint64_t address = 0) {
    try {
      create(wanted, true, address, 4096);
    } catch (const CudaError& error) {
      return error.status();
    }
    return CUDA_SUCCESS;
  }

  Objects objects;
  Memory memory;
  std::uint64_t last_id = 1;

 private:
  Owned<CUarray> array_;
  CUresourcetype viewed_type_ = CU_RESOURCE_TYPE_ARRAY;
  std::uint64_t viewed_id_ = 1;
  Views views_;
};

// Ways in which a driver might number its views. The last is NVIDIA's.
enum class Rule { lowest_free, lowest_free_once_idle, in_turn, lowest_of_the_block };
using Numbering = std::tuple<Rule, bool>;  // And whether textures and surfaces share a pool.

struct Pool {
  static constexpr std::uint64_t kSize = 8192;
  Pool() {
    for (std::uint64_t number = 1; number <= kSize; ++number) free.insert(number);
  }
  std::set<std::uint64_t> free;
  std::set<std::uint64_t> retiring;
  std::uint64_t last = 0;
};

struct Model {
  Numbering numbering;
  std::array<Pool, 2> pools;
  std::size_t creations = 0;

  Pool& pool(bool texture) { return pools[texture || std::get<bool>(numbering)]; }

  CUresult take(bool texture, CUtexObject* handle) {
    ++creations;
    Pool& from = pool(texture);
    if (from.free.empty()) return CUDA_ERROR_OUT_OF_MEMORY;
    const Rule rule = std::get<Rule>(numbering);
    const std::uint64_t block = from.last == 0 ? 0 : (from.last - 1) / 64 * 64;
    auto next = from.free.upper_bound(rule == Rule::in_turn               ? from.last
                                      : rule == Rule::lowest_of_the_block ? block
                                                                          : 0);
    *handle = from.last = from.free.extract(next == from.free.end() ? from.free.begin() : next).value();
    return CUDA_SUCCESS;
  }

  CUresult give_back(bool texture, CUtexObject handle) {
    const bool later = std::get<Rule>(numbering) == Rule::lowest_free_once_idle;
    (later ? pool(texture).retiring : pool(texture).free).insert(handle);
    return CUDA_SUCCESS;
  }
};
Model* model = nullptr;

class WantedHandles : public testing::TestWithParam<Numbering> {
 protected:
  WantedHandles() {
    model = &driver;
    auto& cu = const_cast<Driver&>(backend.driver());
    cu.cuTexObjectCreate = [](CUtexObject* handle, auto...) { return model->take(true, handle); };
    cu.cuSurfObjectCreate = [](CUsurfObject* handle, auto...) { return model->take(false, handle); };
    cu.cuTexObjectDestroy = [](CUtexObject handle) { return model->give_back(true, handle); };
    cu.cuSurfObjectDestroy = [](CUsurfObject handle) { return model->give_back(false, handle); };
    cu.cuCtxSynchronize = [] {
      for (Pool& pool : model->pools) pool.free.merge(pool.retiring);
      return CUDA_SUCCESS;
    };
  }

  Model driver{GetParam()};
  Backend backend{0, 1};
  Viewer viewer{backend, true};
};

// One server chooses the handles, and another must get them, while each driver copies when it likes.
TEST_P(WantedHandles, AreNotLostToTheDriversOwnCopies) {
  Model other_driver{GetParam()};
  std::minstd_rand random(1);
  const auto copy = [&](std::array<CUtexObject, 4>& kept) {
    CUtexObject& handle = kept[random() % kept.size()];
    if (handle != 0) model->give_back(true, handle);
    check(model->take(true, &handle));
  };
  std::vector<std::uint64_t> handles;
  for (Model* server : {&driver, &other_driver}) {
    model = server;
    Viewer views(backend, false);
    std::array<CUtexObject, 4> kept{};
    for (std::size_t i = 0; i < 7; ++i) {
      for (unsigned copies = random() % 6; copies > 0; --copies) copy(kept);
      if (server == &driver) {
        handles.push_back(views.create(0));
      } else {
        EXPECT_EQ(views.create(handles[i]), handles[i]);
      }
      if (i % 2 == 0) views.objects.release(ObjectId{views.last_id});
    }
  }
  model = &driver;
}

TEST_P(WantedHandles, OfMipmapsHaveGapsToo) {
  Viewer views(backend, false);
  const std::uint64_t first = views.create(0);
  views.view_a_mipmap(backend.driver());
  EXPECT_EQ(views.create(0), first + Views::kGap);
  EXPECT_EQ(views.create(0), first + 2 * Views::kGap);
}

TEST_P(WantedHandles, WithGapsStillFillThePoolAtALinearCost) {
  if (std::get<Rule>(GetParam()) == Rule::lowest_free_once_idle) GTEST_SKIP() << "nothing here makes it idle";
  Viewer views(backend, false);
  for (std::size_t i = 0; i < Pool::kSize; ++i) ASSERT_NO_THROW(views.create(0)) << i;
  EXPECT_EQ(views.failure_of(0), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_LE(driver.creations, 300 * Pool::kSize);
}

TEST_P(WantedHandles, ComeInAnyOrderAtALinearCost) {
  std::vector<std::uint64_t> wanted(1000);
  std::iota(wanted.begin(), wanted.begin() + 500, 2);
  std::iota(wanted.begin() + 500, wanted.end(), 5000);
  std::shuffle(wanted.begin(), wanted.end(), std::minstd_rand(1));
  EXPECT_EQ(viewer.create(0), 1U);
  for (const std::uint64_t handle : wanted) ASSERT_EQ(viewer.create(handle, handle % 3 != 0), handle);
  EXPECT_LE(driver.creations, 2 * Pool::kSize + 2 * wanted.size());
  EXPECT_NO_THROW(viewer.create(0));
  EXPECT_EQ(viewer.create(3000), 3000U);
}

TEST_P(WantedHandles, ComeAgainAfterARelease) {
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(viewer.create(4000), 4000U);
    viewer.objects.release(ObjectId{viewer.last_id});
  }
}

TEST_P(WantedHandles, ThatCannotComeAreRefusedAndCostNothingLasting) {
  viewer.create(1);
  for (const std::uint64_t handle : {std::uint64_t{1}, Pool::kSize + 1}) {
    EXPECT_EQ(viewer.failure_of(handle), CUDA_ERROR_NOT_SUPPORTED);
    check(backend.driver().cuCtxSynchronize());
    EXPECT_EQ(driver.pool(true).free.size(), Pool::kSize - 1);
  }
  driver.creations = 0;
  EXPECT_EQ(viewer.failure_of(std::uint64_t{1} << 40), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(driver.creations, 1U);
}

INSTANTIATE_TEST_SUITE_P(Drivers, WantedHandles,
                         testing::Combine(testing::Values(Rule::lowest_free, Rule::lowest_free_once_idle,
                                                          Rule::in_turn, Rule::lowest_of_the_block),
                                          testing::Bool()));

class RebuiltViews : public testing::Test {
 protected:
  Backend backend{0, uses_real_gpu() ? 0U : 1U};
  Viewer viewer{backend, backend.emulated()};
};

TEST_F(RebuiltViews, GetTheirHandlesFromTheBackend) {
  for (const std::uint64_t handle : {3, 7, 2000, 2001}) EXPECT_EQ(viewer.create(handle, handle != 7), handle);
  viewer.objects.release(ObjectId{viewer.last_id - 3});
  EXPECT_EQ(viewer.create(3), 3U);
  if (!backend.emulated()) return;
  EXPECT_EQ(viewer.create(0), 1U);
  EXPECT_EQ(viewer.create(500, false), 500U);
  EXPECT_EQ(viewer.create(0), 2U);
  EXPECT_EQ(viewer.create(0), 4U);
}

TEST_F(RebuiltViews, MayBeOverFreedMemory) {
  constexpr std::uint64_t kWindow = protocol::gpu_window(7);
  protocol::Outgoing<wire::MapMemory> mapping;
  mapping->initRange().setAddress(kWindow);
  mapping->getRange().setBytes(protocol::kWindowBytes);
  viewer.memory.reserve(mapping->getRange().asReader());
  const auto map = [&](std::uint64_t address) {
    mapping->setId(++viewer.last_id);
    mapping->getRange().setAddress(address);
    mapping->getRange().setBytes(kPage);
    viewer.memory.map(mapping.root().asReader());
  };
  map(kWindow + kPage);

  EXPECT_EQ(viewer.failure_of(0, kWindow), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(viewer.create(3000, true, kWindow + 512, 2 * kPage), 3000U);
  EXPECT_EQ(viewer.create(3001, true, raw(protocol::variable_address(1)), 4096), 3001U);
  EXPECT_NO_THROW(map(kWindow));
  EXPECT_NO_THROW(map(kWindow + 2 * kPage));
  EXPECT_NE(viewer.failure_of(3002, protocol::gpu_window(8)), CUDA_SUCCESS);  // Not the job's.
}

}  // namespace
}  // namespace dscuda::test
