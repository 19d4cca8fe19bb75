// What the case programs add to the acceptance harness. Every case also holds on a local GPU, and
// prints nothing but its PASS line unless the test harness expects more.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cstring>
#include <vector>

#include "tests/programs/acceptance/check.h"

// As REQUIRE(call == code), but a failure shows the code that came instead.
#define RETURNS(call, code) require_code((call), (code), __FILE__, __LINE__, #call)
#undef OK
#define OK(call) RETURNS(call, 0)

#define CASE(name)                                                                               \
  static void case_##name();                                                                     \
  [[maybe_unused]] static const bool listed_##name = cases().emplace(#name, case_##name).second; \
  static void case_##name()

inline std::map<std::string, void (*)()>& cases() {
  static std::map<std::string, void (*)()> all;
  return all;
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
