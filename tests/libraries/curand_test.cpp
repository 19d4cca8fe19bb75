#include "tests/libraries/library_pool.h"

namespace dscuda::test {
namespace {

class Curand : public LibraryPool {
 protected:
  void SetUp() override {
    LibraryPool::SetUp();
    if (!is_built("curand") || !use_real_library("libcurand.so.10"))
      GTEST_SKIP() << "cuRAND is not installed";
  }

  static std::string without_dscuda(std::vector<std::string> words) {
    words.insert(words.begin(), test_program("library_curand").path);
    const char* inherited = std::getenv("LD_LIBRARY_PATH");
    const Outcome local =
        run(words,
            {{"LD_LIBRARY_PATH", std::string(DSCUDA_TOOLKIT_LIBRARIES ":") + (inherited ? inherited : "")}});
    EXPECT_EQ(local.status, 0) << describe(local);
    return local.out;
  }
};

const std::map<std::string, int> kTypes = {
    {"xorwow", 101}, {"mrg32k3a", 121}, {"philox", 161}, {"sobol32", 201}};

class CurandType : public Curand, public testing::WithParamInterface<std::string> {};

TEST_P(CurandType, KeepsItsPositionThroughMoves) {
  const std::vector<std::string> words{"sequence", std::to_string(kTypes.at(GetParam()))};
  const Finished job = run_scenario(
      "curand", words,
      {{"DSCUDA_SERVER_SPARE", gpu(1)}, {"DSCUDA_AUTOVERB", "0"}, {"DSCUDA_DRILL", "migrate=1"}});
  EXPECT_EQ(job.out, without_dscuda(words));
  EXPECT_GT(job.report.at("migrations"), 4);
}

TEST_F(Curand, AgreesWithNvidiasInAnyOrderOfCalls) {
  for (const char* type : {"xorwow", "philox", "sobol32"}) {  // MRG32k3a takes a second to seed.
    const std::vector<std::string> words{"shuffled", std::to_string(kTypes.at(type))};
    EXPECT_EQ(run_scenario("curand", words).out, without_dscuda(words)) << type;
  }
}

TEST_F(Curand, SeedThatIsChangedAndChangedBackStillReseeds) {
  const std::string wanted = without_dscuda({"reseeded"});
  EXPECT_EQ(run_scenario("curand", {"reseeded"}).out, wanted);
  const Finished job =
      run_scenario("curand", {"reseeded"}, {{"DSCUDA_SERVER_SPARE", gpu(1)}, {"DSCUDA_DRILL", "failover=2"}});
  EXPECT_EQ(job.out, wanted);
  EXPECT_GT(job.report.at("failovers"), 1);
}

TEST_F(Curand, KeepsItsPositionThroughRollbacks) {
  node(0, {"--inject-faults", "transfer=0.3,seed=3"});
  const std::vector<std::string> words{"sequence", std::to_string(kTypes.at("philox"))};
  const Finished job = run_scenario("curand", words, {{"DSCUDA_SERVER", gpu(0) + "," + gpu(1)}});
  EXPECT_EQ(job.out, without_dscuda(words));
  EXPECT_GT(job.report.at("replays"), 0);
}

INSTANTIATE_TEST_SUITE_P(Each, CurandType, testing::Values("xorwow", "mrg32k3a", "philox", "sobol32"),
                         [](const auto& each) { return each.param; });

TEST_F(Curand, GeneratorWithoutAPositionEndsARollbackByName) {
  // There the numbers come in a copy, and a damaged copy is only read again.
  node(0, {"--inject-faults", uses_real_gpu() ? "memory=0.05,seed=3" : "transfer=0.05,seed=3"});
  const Finished job = run_scenario("curand", {"normals", "2000"},
                                    {{"DSCUDA_SERVER", gpu(0) + "," + gpu(1)}, {"DSCUDA_CP_PERIOD", "0.02"}});
  expect_error(job, uses_real_gpu() ? "from cuda" : "from generate(");
  EXPECT_TRUE(job.said({"a replay cannot restore", "NVIDIA's libraries"}));
  EXPECT_THAT(without_dscuda({"normals", "2000"}),
              testing::StartsWith(job.out.substr(0, job.out.find("line"))));
}

TEST_F(Curand, GeneratorWithoutAPositionRefusesToMoveButFailsOver) {
  start_scenario("curand", {"normals"}, {{"DSCUDA_SERVER_SPARE", gpu(2)}});
  const Outcome move = migrate(1);
  EXPECT_NE(move.status, 0);
  EXPECT_THAT(move.err, testing::HasSubstr("curandGenerator_t"));
  kill_node(0);
  const Finished job = finish();
  EXPECT_EQ(job.report.at("failovers"), 1);
  std::string numbers = job.out;
  numbers.erase(numbers.find("ready\n"), 6);
  EXPECT_EQ(numbers, without_dscuda({"normals", std::to_string(occurrences(numbers, "\n") - 1)}));
}

}  // namespace
}  // namespace dscuda::test
