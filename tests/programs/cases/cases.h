// What the case programs add to the acceptance harness. Every case also holds on a local GPU, and
// prints nothing but its PASS line unless the test harness expects more.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cstring>
#include <thread>
#include <vector>

#include "tests/programs/acceptance/check.h"

// As REQUIRE(call == code), but a failure shows the code that came instead.
#define RETURNS(call, code) require_code((call), (code), __FILE__, __LINE__, #call)
#undef OK
#define OK(call) RETURNS(call, 0)

// A case also runs in one job with the program's other cases, unless it needs a fresh one or ruins it.
#define CASE(name) LISTED_CASE(name, true)
#define SOLO_CASE(name) LISTED_CASE(name, false)
#define LISTED_CASE(name, sociable)                                                           \
  static void case_##name();                                                                  \
  [[maybe_unused]] static const bool listed_##name = list_case(#name, case_##name, sociable); \
  static void case_##name()

using Cases = std::map<std::string, void (*)()>;

inline Cases& cases(bool only_sociable) {
  static Cases all, sociable;
  return only_sociable ? sociable : all;
}

inline bool list_case(const char* name, void (*body)(), bool sociable) {
  if (sociable) cases(true).emplace(name, body);
  return cases(false).emplace(name, body).second;
}

// As run_case. Besides, `together` runs all but the solo cases, and `list-together` names those.
inline int run_cases(int argc, char** argv) {
  const std::string wish = argc > 1 ? argv[1] : "";
  if (wish == "list-together") return run_case(1, argv, cases(true));
  if (wish != "together") return run_case(argc, argv, cases(false));
  for (const auto& [name, body] : cases(true)) {
    std::thread(body).join();  // With its own current device, context and last error.
    std::printf("PASS %s\n", name.c_str());
  }
  return 0;
}

inline void require_code(int got, int expected, const char* file, int line, const char* call) {
  if (got == expected) return;
  std::printf("FAIL %s:%d %s gave %d, not %d\n", file, line, call, got, expected);
  std::exit(1);
}

[[noreturn]] inline void skip(const char* why) {
  std::printf("SKIP %s\n", why);
  std::exit(77);
}

using Bytes = std::vector<unsigned char>;

// No stretch of it repeats, so misplaced or reordered pieces of a copy show.
inline Bytes pattern(size_t size, unsigned seed = 1) {
  Bytes bytes(size);
  unsigned char* next = bytes.data();
  for (unsigned long long state = seed; size > 0; --size) {
    state = state * 6364136223846793005 + 1442695040888963407;
    *next++ = state >> 56;
  }
  return bytes;
}

inline bool holds(const void* memory, const Bytes& bytes) {
  return std::memcmp(memory, bytes.data(), bytes.size()) == 0;
}

// Holds a stream at a host function until opened. While it is shut, a case must not allocate, free,
// or launch a kernel for the first time: on a local GPU those can wait for all streams.
class Gate {
 public:
  static void wait(void* gate) {
    while (!static_cast<Gate*>(gate)->open_) usleep(200);
  }
  void open() { open_ = true; }

 private:
  std::atomic<bool> open_{false};
};

// Long enough for work that is wrongly free to run to have done so.
inline void let_stray_work_run() { usleep(30000); }
