// A child process of a test. Its output goes to memory files, so it never blocks on a full pipe, and
// it is killed when its owner, or the thread that started it, goes.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/unique_fd.h"

namespace dscuda::test {

constexpr std::chrono::seconds kPatience{60};

// Changes to the test's own environment; std::nullopt removes a variable.
using Environment = std::map<std::string, std::optional<std::string>>;

struct Outcome {
  int status = 0;  // As a shell gives it: 128 + N after signal N.
  bool timed_out = false;
  std::string out;
  std::string err;
};

class Subprocess {
 public:
  explicit Subprocess(const std::vector<std::string>& command, const Environment& environment = {});
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  pid_t pid() const { return pid_; }
  bool running();
  void signal(int number);

  // So far.
  std::string out() const;
  std::string err() const;

  // Whether `text` appeared on either stream before the process ended or the time ran out.
  bool await_output(const std::string& text, std::chrono::milliseconds timeout = kPatience);

  // Kills the process when the time runs out.
  Outcome wait(std::chrono::milliseconds timeout = kPatience);

 private:
  UniqueFd out_;
  UniqueFd err_;
  pid_t pid_ = -1;
  std::optional<int> status_;
};

Outcome run(const std::vector<std::string>& command, const Environment& environment = {},
            std::chrono::milliseconds timeout = kPatience);

// Polls until `condition` holds; false if it never does.
bool eventually(const std::function<bool()>& condition, std::chrono::milliseconds timeout = kPatience);

// Zombies count as gone.
bool process_exists(pid_t pid);
std::vector<pid_t> children_of(pid_t parent);

}  // namespace dscuda::test
