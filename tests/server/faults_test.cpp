// dscudad --inject-faults.
#include <bit>

#include "common/control/fault_plan.h"
#include "common/mirror/page_change.h"
#include "tests/server/job.h"
#include "tests/support/expectations.h"

namespace dscuda::test {
namespace {

unsigned differing_bits(Bytes left, Bytes right) {
  unsigned count = 0;
  for (std::size_t i = 0; i < left.size(); ++i)
    count += std::popcount(std::to_integer<unsigned>(left[i] ^ right[i]));
  return count;
}

// The data, as it is after a kernel that prints and writes nothing.
Data after_a_launch(Job& job, const Data& data) {
  job.map(1, kBase, 4 * kPage).value();
  job.upload(kBase, data).value();
  job.load(2, sample_image());
  job.find_function(3, 2, "say");
  job.launch(3, {0}).value();
  return job.download(kBase, {data.size()}).value();
}

TEST(FaultPlan, ReadsWhatItWrites) {
  const FaultPlan plan =
      FaultPlan::parse("memory=1e-3, transfer=0.5,seed=18446744073709551615,bits=4,gpu=2,stuck=1", "");
  EXPECT_EQ(plan.text(), "transfer=0.5,memory=0.001,seed=18446744073709551615,bits=4,gpu=2,stuck=1");
  EXPECT_EQ(FaultPlan::parse(plan.text(), "").text(), plan.text());
}

TEST(FaultPlan, AMistakeIsNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "flag: expected KEY=VALUE"},
      {"memory=0.1,", "expected KEY=VALUE"},
      {"memory=2", "memory must be a number from 0 to 1"},
      {"transfer=nan", "not 'nan'"},
      {"transfer=1%", "not '1%'"},
      {"memory=1,bits=0", "bits must be a number from 1 to 32"},
      {"memory=1,seed=-1", "seed must be"},
      {"memroy=1", "no key 'memroy'"},
      {"memory=1,memory=0", "memory is given twice"},
      {"seed=1", "no kind of fault"}};
  for (const auto& item : cases) {
    EXPECT_TRUE(fails([&] { FaultPlan::parse(item.first, "flag"); }, ErrorKind::failed, item.second));
  }
}

TEST(Faults, AGpuThatIsNotThereStopsTheDaemon) {
  EXPECT_ANY_THROW(TestDaemon({"--inject-faults", "memory=1,gpu=999"}));
}

TEST(Faults, TransfersAreHitAndCountedButMemoryIsNot) {
  const TestDaemon daemon({"--inject-faults", "transfer=1,seed=3"});
  EXPECT_TRUE(contains(daemon.log(), "INJECTING FAULTS"));
  {
    Job job(daemon);
    job.track();
    const Data data = random_data(kPage, 1);
    job.map(1, kBase, 2 * kPage).value();
    job.upload(kBase, data).value();
    const std::uint64_t before = job.digest();
    for (const std::size_t size : {1UL, 100 * kKiB, kPage}) {
      EXPECT_EQ(differing_bits(job.download(kBase, {size}).value(), data), 1U) << size;
    }
    EXPECT_EQ(std::popcount(job.download(kBase + kPage, {kMiB}, true).word()), 1);
    EXPECT_EQ(std::popcount(job.self_test(1).word()), 1);
    EXPECT_EQ(job.digest(), before);

    job.add_mirror(2, kBase + kPage, 4096);
    job.upload(kBase + kPage + 9, bytes_of('\xff')).value();
    EXPECT_EQ(std::popcount(job.collect().as<mirror::PageChange>().at(0).data[9]), 7);
    EXPECT_TRUE(contains(job.complaints, "INJECTS FAULTS"));
    EXPECT_EQ(job.complaints.find("INJECTS"), job.complaints.rfind("INJECTS"));
  }
  EXPECT_TRUE(eventually(
      [&] { return bool(contains(daemon.log(), "injected 6 transfer faults and 0 memory faults")); }));
}

TEST(Faults, MemoryFaultsHitLiveWordsRepeatAndDifferBetweenReplicas) {
  const TestDaemon daemon({"--inject-faults", "memory=1,seed=7,bits=5"});
  const Data data = random_data(4096, 2);
  std::vector<Data> outcomes;
  for (unsigned run = 0; run < 3; ++run) {
    Job job(daemon);
    if (run > 0) job.track(run - 1);
    const unsigned flipped = differing_bits(outcomes.emplace_back(after_a_launch(job, data)), data);
    EXPECT_TRUE(flipped >= 1 && flipped <= 5) << flipped;
  }
  EXPECT_TRUE(outcomes[0] == outcomes[1]);
  EXPECT_FALSE(outcomes[1] == outcomes[2]);
}

TEST(Faults, AStuckGpuAgreesWithItselfAndFailsItsSelfTest) {
  const TestDaemon daemon({"--inject-faults", "stuck=1"});
  const Data data = random_data(4096, 3);
  Job first(daemon);
  Job second(daemon);
  first.track(0);
  second.track(1);
  second.map(9, kBase + 8 * kPage, kPage).value();
  const Data outcome = after_a_launch(first, data);
  EXPECT_EQ(differing_bits(outcome, data), 1U);
  EXPECT_TRUE(after_a_launch(second, data) == outcome);
  for (const std::uint64_t result : first.self_test(3).as<std::uint64_t>()) EXPECT_NE(result, 0U);
}

TEST(Faults, OnlyTheNamedGpuIsHit) {
  const TestDaemon daemon({"--emulate", "2", "--inject-faults", "memory=1,gpu=1"});
  const Data data = random_data(64, 4);
  for (const unsigned gpu : {0U, 1U}) {
    Job job(daemon, gpu);
    EXPECT_EQ(differing_bits(after_a_launch(job, data), data), gpu);
    EXPECT_EQ(job.complaints.empty(), gpu == 0);
  }
}

}  // namespace
}  // namespace dscuda::test
