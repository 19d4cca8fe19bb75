// Runs every CUDA test program in every mode, as tests named MODE/PROGRAM.CASE.
#include <gtest/gtest.h>

#include <algorithm>
#include <iterator>
#include <sstream>

#include "tests/programs/site.h"

namespace dscuda::test {
namespace {

constexpr int kSkipStatus = 77;

const Mode kReplicated{.name = "Replicated", .servers = "A,B B,A"};
// With this seed the very first launch is hit, so that even the shortest case meets a fault.
const Mode kReplicatedWithFaults{
    .name = "ReplicatedWithFaults", .servers = "X,A A,X", .faults = "transfer=0.1,memory=0.02,seed=91"};
// A real GPU takes a good part of a second to ready each server, so it gets fewer drills.
std::string drill(const char* kind) { return std::string(kind) + (uses_real_gpu() ? "=7" : "=1"); }

const Mode kMigrated{.name = "Migrated",
                     .servers = "A B",
                     .client_environment = {{"DSCUDA_DRILL", drill("migrate")}, {"DSCUDA_AUTOVERB", "0"}},
                     .has_spare = true};
const Mode kFailedOver{
    .name = "FailedOver",
    .servers = "A B",
    .client_environment = {{"DSCUDA_DRILL", drill("failover")}, {"DSCUDA_CP_PERIOD", "0.01"}},
    .has_spare = true};
const Mode kSliced{.name = "Sliced", .daemon_flags = {"--max-slice-blocks", "3"}, .servers = "A B"};
// A real GPU is paced in every mode. The emulator's kernels are too slow for any gap, so the floor is low.
const Mode kPaced{.name = "Paced",
                  .daemon_flags = {"--emulate-donor", "250:2", "--fps", "250", "--min-fps", "1"},
                  .servers = "A B"};
const Mode kSplitInTwo{
    .name = "SplitInTwo", .servers = "A+B B+A", .client_environment = {{"DSCUDA_SPLIT", "always"}}};
const Mode kSplitInThree{
    .name = "SplitInThree", .servers = "A+B+A B+A+B", .client_environment = {{"DSCUDA_SPLIT", "always"}}};
const std::vector<const Mode*> kModes = {&plain_mode(), &kReplicated, &kReplicatedWithFaults,
                                         &kMigrated,    &kFailedOver, &kSliced,
                                         &kPaced,       &kSplitInTwo, &kSplitInThree};

// The cases that a limit in docs/replicas.md or docs/moves.md applies to.
struct Limit {
  std::string mode;    // The start of its name.
  std::string test;    // A part of /PROGRAM.CASE.
  std::string reason;  // A part of the message, if the case may end in a clear error or refuse to move.
  bool not_run = false;
};
const Limit kLimits[] = {
    {"Replicated", "addresses.function_pointer_through_the_host", "Addresses of functions"},
    {"ReplicatedWithFaults", "device_heap.", "the in-kernel heap"},
    {"ReplicatedWithFaults", ".spinning_kernel_sees_its_flag",
     "its kernel cannot end until the program goes on", true},
    {"ReplicatedWithFaults", "/wire", "its 110,000 launches would take minutes to correct", true},
    {"Migrated", "device_heap.", "the in-kernel heap"},
    {"Migrated", "addresses.", "is initialized with an address"},
    {"FailedOver", "addresses.", "is initialized with an address"},
    {"FailedOver", ".elapsed_time_spans_the_work_between", "a replay leaves out the time spent on the host",
     true},
    {"FailedOver", "device_heap.", "the in-kernel heap"}};

struct LimitReached : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The programs that list their own cases.
constexpr const char* kCasePrograms[] = {
    "semantics",   "semantics_shared", "semantics_dscudacpp", "devices",       "copies",    "launches",
    "device_heap", "streams",          "streams_per_thread",  "memory",        "textures",  "graphs",
    "thrust",      "separate",         "driver_modules",      "driver_memory", "addresses", "slicing"};

std::string repeated(const std::string& line, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += line;
  return text;
}

// What a case prints before its PASS line.
std::string output_of(const std::string& name) {
  if (name == "device_printf") return "device says 42 hello 2.5\n";
  if (name == "printf_formats") return "  -12|7   |0xff|-1099511627776|z|text|1.50|1.000000e+10|%\n";
  if (name == "printf_keeps_its_place_among_host_output")
    return "host 1\ndevice 2\ndevice 3\nhost 4\ndevice 5\nhost 6\n";
  if (name == "printf_from_every_thread") return repeated("device 7\n", 1000);
  if (name == "printf_is_flushed_by_reset") return "device 8\n";
  return "";
}

// The tests of one process share a daemon, so each also shows that the jobs before it did no harm.
Site& site_for(const Mode& mode) {
  static std::map<const Mode*, Site> sites;
  return sites.try_emplace(&mode, mode).first->second;
}

// Runs the program under test with these arguments.
using Run = std::function<Outcome(const std::vector<std::string>&)>;
using Check = std::function<void(const Run&)>;

class ProgramTest : public testing::Test {
 public:
  ProgramTest(const Mode& mode, Program program, Check check, bool also_together = false)
      : mode_(mode), program_(std::move(program)), check_(std::move(check)), also_together_(also_together) {}

  void TestBody() override {
    if (backend() == Backend::local && (program_.linked_to_client || &mode_ != &plain_mode()))
      GTEST_SKIP() << "it runs only through DS-CUDA";
    if (&mode_ == &kPaced && uses_real_gpu()) GTEST_SKIP() << "its donor is emulated";
    // Its driver makes only about four contexts a second, however many tests run at once.
    if (also_together_ && uses_real_gpu() && &mode_ != &plain_mode())
      GTEST_SKIP() << "on a real GPU it runs only in the test named `together`";
    for (const Limit& limit : limits()) {
      if (limit.not_run) GTEST_SKIP() << limit.reason;
    }
    try {
      check_([&](const std::vector<std::string>& arguments) { return run(arguments); });
    } catch (const LimitReached& limit) {
      GTEST_SKIP() << "it ended with a clear error at a limit: " << limit.what();
    }
  }

 private:
  std::vector<Limit> limits() const {
    const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
    const std::string name = std::string(test.test_suite_name()) + "." + test.name();
    std::vector<Limit> found;
    for (const Limit& limit : kLimits) {
      if (name.starts_with(limit.mode) && occurrences(name, limit.test) > 0) found.push_back(limit);
    }
    return found;
  }

  Outcome run(const std::vector<std::string>& arguments) const {
    Outcome outcome = site_for(mode_).start(program_, arguments).wait(2 * kPatience);
    const std::vector<Limit> known = limits();
    const auto limit = std::find_if(known.begin(), known.end(), [&](const Limit& each) {
      return occurrences(outcome.err, each.reason) > 0;
    });
    const bool gave_up =
        occurrences(outcome.err, "cannot settle") + occurrences(outcome.err, "cannot fail over") > 0;
    if (outcome.status == 1 && gave_up && limit != known.end()) throw LimitReached(limit->reason);
    if (limit == known.end()) {
      EXPECT_EQ(occurrences(outcome.err, "cannot move") + occurrences(outcome.err, "no checkpoint"), 0)
          << describe(outcome);
    }
    if (mode_.faults.empty()) {
      EXPECT_EQ(occurrences(outcome.err, "transient fault"), 0) << describe(outcome);
    }
    return outcome;
  }

  const Mode& mode_;
  Program program_;
  Check check_;
  bool also_together_;
};

void add_test(const std::string& suite, const std::string& name, const Program& program, const Check& check,
              bool also_together = false) {
  for (const Mode* mode : kModes) {
    testing::RegisterTest((mode->name + "/" + suite).c_str(), name.c_str(), nullptr, nullptr, __FILE__,
                          __LINE__, [=] { return new ProgramTest(*mode, program, check, also_together); });
  }
}

void check_case(const std::string& name, const Run& run) {
  const Outcome outcome = run({name});
  if (outcome.status == kSkipStatus) GTEST_SKIP() << outcome.out;
  ASSERT_EQ(outcome.status, 0) << describe(outcome);
  EXPECT_EQ(outcome.out, output_of(name) + "PASS " + name + "\n");
  EXPECT_EQ(occurrences(outcome.err, "Assertion `value == 42` failed"), name == "failed_assert" ? 1 : 0)
      << outcome.err;
}

// CTest starts this executable once for each test, and then the other programs need not be asked.
bool filter_excludes(const std::string& suite) {
  const std::string filter = testing::GTEST_FLAG(filter);
  return !filter.empty() && filter.find_first_of("*?-") == std::string::npos &&
         filter.find("/" + suite + ".") == std::string::npos;
}

void check_together(const std::vector<std::string>& names, const Run& run) {
  const Outcome outcome = run({"together"});
  ASSERT_EQ(outcome.status, 0) << describe(outcome);
  std::string expected;
  for (const std::string& name : names) expected += output_of(name) + "PASS " + name + "\n";
  EXPECT_EQ(outcome.out, expected);
}

void add_cases(const std::string& suite) {
  if (filter_excludes(suite)) return;
  const Program program = test_program(suite);
  const auto list = [&](const std::vector<std::string>& command) {
    // Listing makes no CUDA call, but a program that links libcuda.so.1 starts only where there is one.
    const Outcome listing = run(command, {{"LD_LIBRARY_PATH", lib_path("")}});
    if (listing.status != 0 || (command.size() == 1 && listing.out.empty()))
      add_test(suite, "lists_its_cases", program, [=](const Run&) { FAIL() << describe(listing); });
    std::istringstream names(listing.status == 0 ? listing.out : "");
    return std::vector<std::string>(std::istream_iterator<std::string>(names), {});
  };
  const bool is_acceptance = suite.starts_with("semantics");
  const auto together = is_acceptance ? std::vector<std::string>() : list({program.path, "list-together"});
  for (const std::string& name : list({program.path})) {
    add_test(
        suite, name, program, [=](const Run& run) { check_case(name, run); },
        std::find(together.begin(), together.end(), name) != together.end());
  }
  if (!together.empty())
    add_test(suite, "together", program, [=](const Run& run) { check_together(together, run); });
}

Check passes(const std::vector<std::string>& arguments, const std::string& verdict) {
  return [=](const Run& run) {
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.status, 0) << describe(outcome);
    EXPECT_EQ(occurrences(outcome.out, verdict), 1) << describe(outcome);
  };
}

Check refuses(const std::vector<std::string>& arguments, const std::string& complaint) {
  return [=](const Run& run) {
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.status, 2) << describe(outcome);
    EXPECT_EQ(occurrences(outcome.err, complaint), 1) << describe(outcome);
  };
}

void check_md_is_reproducible(const Run& run) {
  const Outcome first = run({"64", "10"}), second = run({"64", "10"}), reseeded = run({"64", "10", "2"});
  ASSERT_EQ(first.status, 0) << describe(first);
  ASSERT_EQ(reseeded.status, 0) << describe(reseeded);
  EXPECT_EQ(occurrences(first.out, " temperature "), 10);
  EXPECT_EQ(first.out, second.out);
  EXPECT_NE(first.out, reseeded.out);
}

void check_is_hit(const Run& run) {
  const Outcome outcome = run({"3"});
  EXPECT_EQ(outcome.status, 0) << describe(outcome);
  EXPECT_GE(occurrences(outcome.err, "transient fault"), 1) << describe(outcome);
}

// `build` is empty for plain nvcc.
void add_whole_programs(const std::string& build) {
  const auto add = [&](const std::string& program, const std::string& name, const Check& check) {
    add_test(program + build, name, test_program(program + build), check);
  };
  add("stateful", "passes", passes({}, "step 99\nPASS stateful\n"));
  add("wire", "passes", passes({}, "PASS launch"));

  const auto add_workload = [&](const std::string& program, const std::string& name, const Check& check) {
    if (!build.empty()) return add(program, name, check);
    std::string command = "dscuda-" + program;
    std::replace(command.begin(), command.end(), '_', '-');
    add_test(program, name, {bin_path(command)}, check);
  };
  add_workload("vector_add", "passes", passes({}, "PASS vector add"));
  add_workload("matrix_product", "passes", passes({}, "PASS matrix product"));
  add_workload("jacobi", "passes", passes({}, "PASS Jacobi"));
  add_workload("md", "passes", passes({}, "PASS molecular dynamics"));
  add_workload("md", "is_reproducible", check_md_is_reproducible);
  if (!build.empty()) return;

  add_workload("vector_add", "smallest", passes({"1"}, "PASS"));
  add_workload("matrix_product", "smallest", passes({"1"}, "PASS"));
  add_workload("jacobi", "smallest", passes({"3", "1"}, "PASS"));
  add_workload("md", "smallest", passes({"8", "1"}, "PASS"));
  add_workload("md", "several_tiles", passes({"1000", "1"}, "PASS"));
  add_workload("vector_add", "refuses_zero", refuses({"0"}, "ELEMENTS must be a whole number from 1"));
  add_workload("vector_add", "refuses_overflow",
               refuses({"99999999999999999999"}, "not '99999999999999999999'"));
  add_workload("matrix_product", "refuses_a_suffix", refuses({"64k"}, "not '64k'"));
  add_workload("jacobi", "refuses_extra_arguments", refuses({"8", "8", "8"}, "too many arguments"));
  add_workload("md", "refuses_a_charged_crystal", refuses({"125"}, "Try 64 or 216"));
}

}  // namespace

void register_program_tests() {
  testing::RegisterTest(
      kReplicatedWithFaults.name.c_str(), "hits_the_first_launch", nullptr, nullptr, __FILE__, __LINE__,
      [] { return new ProgramTest(kReplicatedWithFaults, test_program("stateful"), check_is_hit); });
  for (const char* suite : kCasePrograms) add_cases(suite);
  for (const char* build : {"", "_dscudacpp"}) add_whole_programs(build);
}

}  // namespace dscuda::test
