// Addresses that differ between servers: those that are translated, and those that are obstacles.
#include "common/mirror/twin.h"
#include "server/state/aliases.h"
#include "server/state/obstacles.h"
#include "tests/server/job.h"
#include "tests/support/expectations.h"

namespace dscuda::test {
namespace {

using namespace server;
using Words = std::vector<std::uint64_t>;

constexpr std::uint64_t kAlias = 0x7100234500;
constexpr std::uint64_t kOwn = 0x7f1122334400;

Words uploaded(const Aliases& aliases, Words words, std::uint64_t destination = kBase) {
  aliases.translate_upload(std::as_writable_bytes(std::span(words)), destination);
  return words;
}

TEST(Aliases, AnUploadHasOnlyExactAlignedWordsTranslated) {
  Aliases aliases;
  aliases.add(ObjectId{1}, {kOwn, 16}, kAlias);
  EXPECT_EQ(uploaded(aliases, {1, kAlias, kAlias + 8, kAlias}), (Words{1, kOwn, kAlias + 8, kOwn}));
  EXPECT_EQ(uploaded(aliases, {kAlias, 0}, kBase + 4), (Words{kAlias, 0}));
  EXPECT_EQ(uploaded(aliases, {kAlias << 32, kAlias >> 32}, kBase + 4), (Words{kOwn << 32, kOwn >> 32}));
  aliases.release(ObjectId{1});
  EXPECT_EQ(uploaded(aliases, {kAlias}), Words{kAlias});
}

TEST(Aliases, TheServersOwnAddressNeedsNoCopy) {
  Aliases aliases;
  aliases.add(ObjectId{1}, {kOwn, 16}, kAlias);
  aliases.add(ObjectId{1}, {kOwn, 16}, kOwn);
  EXPECT_EQ(aliases.translate(bytes_of(kAlias)).data(), bytes_of(kAlias).data());
}

TEST(Aliases, ANewOneCannotDisplaceALiveOne) {
  Aliases aliases;
  aliases.add(ObjectId{1}, {kOwn, 16}, kAlias);
  for (const Variable other : {Variable{kAlias, 0}, {kAlias + 15, 4}, {kAlias - 4, 5}, {kAlias - 4, 100}})
    EXPECT_THROW(aliases.add(ObjectId{2}, other, other.address), CudaError);
  EXPECT_EQ(uploaded(aliases, {kAlias}), Words{kOwn});
  EXPECT_NO_THROW(aliases.add(ObjectId{2}, {kAlias + 16, 4}, kAlias + 16));
  aliases.release(ObjectId{1});
  EXPECT_NO_THROW(aliases.add(ObjectId{3}, {kAlias, 4}, kAlias));
}

TEST(Aliases, AMirroredWordThatWasTranslatedChangesAsAWhole) {
  struct Side {
    Words memory = Words(4), twin = Words(4);
    mirror::Twinned region() {
      return {9, reinterpret_cast<std::byte*>(memory.data()), reinterpret_cast<std::byte*>(twin.data()), 32};
    }
  } host, device;
  Aliases aliases;
  aliases.add(ObjectId{1}, {kOwn, 16}, kAlias);
  mirror::PageChange change{};
  const auto merge = [&] {
    mirror::take_change(host.region(), 0, change);
    aliases.translate_merged({&change, 1});
    mirror::apply_change(device.region(), change);
  };
  host.memory = {kAlias, kAlias, kAlias, 5};
  merge();
  EXPECT_EQ(device.memory, (Words{kOwn, kOwn, kOwn, 5}));
  host.memory[1] = 0;
  merge();
  EXPECT_EQ(device.memory, (Words{kOwn, 0, kOwn, 5}));

  device.memory[2] = kOwn - kOwn % 0x10000;
  mirror::take_change(device.region(), 0, change);
  aliases.widen_collected({&change, 1});
  mirror::apply_change(host.region(), change);
  EXPECT_EQ(host.memory, (Words{kAlias, 0, device.memory[2], 5}));
}

TEST(Aliases, ReachUploadsMirrorsAndGraphs) {
  const TestDaemon daemon;
  Job job(daemon);
  job.track();
  job.map(1, kBase, kPage).value();
  job.load(2, sample_image());
  job.find_function(3, 2, "store");
  const std::uint64_t variable = raw(protocol::variable_address(1));
  const std::uint64_t own = job.find_variable(variable, 2, "counter");
  job.ask([&](Command command) {
       command.initAliasVariable().setVariable(variable);
       command.getAliasVariable().setAddress(kAlias);
     })
      .value();

  job.upload(kBase, bytes_of(kAlias)).value();

  job.ask([&](Command command) {
       command.initBuildGraph().setId(4);
       set_one_thread(command.getBuildGraph().initNodes(1)[0].initCommand().initLaunch(), 3,
                      {kBase + 8, kAlias + 4});
     })
      .value();
  job.call<calls::cuGraphLaunch>({bytes_of(ObjectId{4}), bytes_of(ObjectId::none)}).value();

  job.add_mirror(5, kBase + 16, 8);
  mirror::PageChange change{.mirror = 5, .mask = {0b11110}};
  std::memcpy(change.data, &kAlias, sizeof kAlias);
  job.ask([](Command command) { command.setMergeChanges(); }, bytes_of(change)).value();
  EXPECT_EQ(job.download(kBase, {24}).as<std::uint64_t>(), (Words{own, own + 4, own}));

  job.launch(3, {kBase + 16, own ^ 0x100}).value();
  job.synchronize().value();
  EXPECT_EQ(job.collect().as<mirror::PageChange>().at(0).mask[0], 0xff);
}

// The parameter says whether the emulator searches with the kernel too.
class Obstacle : public testing::TestWithParam<bool> {
 protected:
  static constexpr std::size_t kBytes = digest::kChunkBytes + 8 * 1500 + 3;

  Obstacle() { check(cu.cuMemsetD8Async(buffer.address(), 0x7f, kBytes, kernels.stream())); }

  void load(Bytes image) {
    CUmodule loaded = nullptr;
    check(cu.cuModuleLoadDataEx(&loaded, image.data(), 0, nullptr, nullptr));
    module = own(loaded, cu.cuModuleUnload);
    state = inspect_module(backend, loaded, image);
    obstacles.add(ObjectId{1}, state);
  }
  void load(const std::string& declarations) {
    const std::string text = ".version 8.0\n.target sm_75\n.address_size 64\n" + declarations;
    load(std::as_bytes(std::span(text.c_str(), text.size() + 1)));
  }

  CUdeviceptr address_of(const char* name) const {
    Variable variable{};
    check(cu.cuModuleGetGlobal(&variable.address, &variable.bytes, module.get(), name));
    return variable.address;
  }

  // While `word` is at `place`.
  std::string with(CUdeviceptr place, std::uint64_t word) {
    check(cu.cuMemcpyHtoDAsync(place, &word, sizeof word, kernels.stream()));
    const Variable region{buffer.address(), kBytes};
    std::string obstacle = obstacles.find({&region, 1}, objects, kernels);
    check(cu.cuMemsetD8Async(place, 0, sizeof word, kernels.stream()));
    kernels.finish();
    return obstacle;
  }

  Backend backend{0, uses_real_gpu() ? 0U : 1U};
  const Driver& cu = backend.driver();
  SystemKernels kernels{backend, backend.emulated() && !GetParam()};
  DeviceBuffer buffer{cu, kBytes};
  Objects objects;
  Owned<CUmodule> module;
  ModuleState state;
  Obstacles obstacles;
};

TEST_P(Obstacle, IsAnAddressOfAVariableInMemory) {
  load(".visible .global .align 8 .u64 counter[2];");
  const CUdeviceptr counter = address_of("counter");
  const std::string named = "device memory holds the address of the variable counter";
  EXPECT_EQ(state.obstacle, "");
  EXPECT_EQ(with(buffer.address(), counter), named);
  EXPECT_EQ(with(buffer.address() + digest::kChunkBytes - 8, counter + 5), named);
  EXPECT_EQ(with(buffer.address() + kBytes - 11, counter + 16), named);
  EXPECT_EQ(with(counter + 8, counter), named);
  EXPECT_EQ(with(buffer.address(), counter + 17), "");
  EXPECT_EQ(with(buffer.address(), counter - 1), "");
  EXPECT_EQ(with(buffer.address() + 4, counter), "");
}

TEST_P(Obstacle, NamesTheVariableAsTheSourceDoes) {
  load(".visible .global .u32 a; .visible .global .u32 _ZN5space1bE; .visible .global .u32 c;");
  EXPECT_TRUE(contains(with(buffer.address(), address_of("_ZN5space1bE")), "the variable space::b"));
  EXPECT_TRUE(contains(with(buffer.address(), address_of("c")), "the variable c"));
}

TEST_P(Obstacle, IsALargeHandleInMemoryButNotASmallOne) {
  objects.add(ObjectId{2}, Kind::view, std::make_shared<CUtexObject>(3));
  objects.add(ObjectId{3}, Kind::view, std::make_shared<CUtexObject>(kOwn));
  EXPECT_EQ(with(buffer.address(), 3), "");
  EXPECT_EQ(with(buffer.address(), kOwn + 1), "");
  EXPECT_TRUE(contains(with(buffer.address(), kOwn), "a texture or surface"));
}

TEST_P(Obstacle, InCodeIsNoConcernOfReplicasUnlessItIsTheHeap) {
  load(sample_image());
  EXPECT_EQ(state.obstacle, "the variable link_to_counter is initialized with an address");
  EXPECT_EQ(with(buffer.address(), 0), state.obstacle);
  EXPECT_EQ(state.hidden, "");
  load(sample_image("heap"));
  EXPECT_EQ(state.obstacle, "the program uses the in-kernel heap");
  EXPECT_EQ(state.hidden, "the in-kernel heap");
}

INSTANTIATE_TEST_SUITE_P(Searches, Obstacle, testing::Bool());

}  // namespace
}  // namespace dscuda::test
