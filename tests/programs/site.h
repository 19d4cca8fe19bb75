// Where the CUDA test programs run. DSCUDA_TEST_BACKEND chooses what executes their kernels:
//   emulated (the default)  a daemon's emulated GPUs
//   cuda                    a daemon's real GPU, which the client is not allowed to see
//   local                   the real GPU with no DS-CUDA at all, to confirm the tests themselves
#pragma once

#include <string>
#include <vector>

#include "tests/support/test_daemon.h"

namespace dscuda::test {

enum class Backend { emulated, cuda, local };

// Throws for a value it does not know, so that a misspelling never passes for a run on the GPU.
Backend backend();

// One arrangement of servers under which every program must behave as on a local GPU.
struct Mode {
  std::string name;
  std::vector<std::string> daemon_flags;
  std::string servers;  // DSCUDA_SERVER, with A and B standing for two GPUs of the daemon.
  Environment client_environment;
  std::string faults;      // If not empty, a second daemon injects these, and X and Y stand for its GPUs.
  bool has_spare = false;  // Another daemon, in DSCUDA_SERVER_SPARE.
};

const Mode& plain_mode();

struct Program {
  std::string path;
  bool linked_to_client = false;  // Built by dscudacpp, so it runs without dscudactl.
};

Program test_program(const std::string& name);

class Site {
 public:
  explicit Site(const Mode& mode = plain_mode());

  TestDaemon& daemon() { return daemon_.value(); }
  TestDaemon& faulty_daemon() { return faulty_daemon_.value(); }

  std::string expand(const std::string& servers) const;  // Puts the GPUs' names for their letters.

  Subprocess start(const Program& program, const std::vector<std::string>& arguments,
                   Environment environment = {}) const;

 private:
  std::optional<TestDaemon> daemon_;
  std::optional<TestDaemon> faulty_daemon_;
  std::optional<TestDaemon> spare_daemon_;
  Environment environment_;
};

// For a failed expectation's message.
std::string describe(const Outcome& outcome);

int occurrences(const std::string& text, const std::string& part);

// Adds a test for each case of each program in each mode.
void register_program_tests();

}  // namespace dscuda::test
