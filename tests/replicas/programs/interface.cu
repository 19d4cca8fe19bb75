// Uses dscuda.h. It performs its arguments in order, so that a test can compose them.
// usage: interface ACTION...
#include <dscuda.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>
#include <string>

#include "tests/replicas/programs/tracked.h"

namespace {

int handler_calls = 0;

int device_count() {
  int count;
  CHECK(cudaGetDeviceCount(&count));
  return count;
}

void print_redundancy() {
  for (int device = 0; device < device_count(); ++device) {
    CHECK(cudaSetDevice(device));
    std::printf("redundancy %d\n", dscudaNredundancy());
  }
}

void run_steps(bool verified) {
  Tracked state(1000);
  Words ignored(state.expected.size());
  for (unsigned step = 0; step < 100; ++step) {
    state.step(step);
    if (verified) {
      state.verify();
    } else {
      CHECK(cudaMemcpy(ignored.data(), state.device, state.bytes(), cudaMemcpyDeviceToHost));
    }
  }
}

// Buffers that differ from one another, dealt out among the GPUs, each with a launch still queued.
std::vector<Tracked> spread(int count, int first_device) {
  std::vector<Tracked> buffers;
  for (int i = 0; i < count; ++i) {
    CHECK(cudaSetDevice((first_device + i) % device_count()));
    buffers.emplace_back(1000).step(100 * first_device + i);
  }
  return buffers;
}

void copy_many() {
  const std::vector<Tracked> sources = spread(4, 0);
  std::vector<Tracked> targets = spread(4, 1);
  const int source_of[] = {0, 1, 3, 2};  // With two GPUs: across in each direction, and within each.
  int words[] = {1000, 1, 0, 333}, counts[4];
  void *to[4], *from[4];
  for (int i = 0; i < 4; ++i) {
    const Tracked& source = sources[source_of[i]];
    to[i] = targets[i].device;
    from[i] = source.device;
    counts[i] = words[i] * sizeof(unsigned);
    std::copy_n(source.expected.begin(), words[i], targets[i].expected.begin());
  }
  dscudaMemcopies(to, from, counts, 4);
  dscudaMemcopies(nullptr, nullptr, nullptr, 0);
  CHECK(cudaGetLastError());
  for (const Tracked& target : targets) target.verify("a target");
  for (const Tracked& source : sources) source.verify("a source");
}

void broadcast() {
  const Tracked source = spread(1, 0)[0];
  std::vector<Tracked> targets = spread(3, 1);
  std::vector<void*> to;
  for (Tracked& target : targets) {
    to.push_back(target.device);
    std::copy_n(source.expected.begin(), 777, target.expected.begin());
  }
  dscudaBroadcast(to.data(), source.device, 777 * sizeof(unsigned), to.size());
  CHECK(cudaGetLastError());
  for (const Tracked& target : targets) target.verify("a target");
}

// A reader that opened the report before it was written again still gets it whole.
void reread_report() {
  std::ifstream early(std::getenv("DSCUDA_REPORT"));
  run_steps(true);
  dscudaWriteReport();
  std::cout << early.rdbuf();
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> actions = {
      {"redundancy", print_redundancy},
      {"get", [] { std::printf("autoverb %d\n", dscudaGetAutoVerb()); }},
      {"on", [] { dscudaSetAutoVerb(1); }},
      {"off", [] { dscudaSetAutoVerb(0); }},
      {"handler", [] { dscudaSetErrorHandler([](void* n) { ++*static_cast<int*>(n); }, &handler_calls); }},
      {"no_handler", [] { dscudaSetErrorHandler(nullptr, nullptr); }},
      {"calls", [] { std::printf("handler calls %d\n", handler_calls); }},
      {"steps", [] { run_steps(true); }},
      {"unchecked_steps", [] { run_steps(false); }},
      {"report", dscudaWriteReport},
      {"reread", reread_report},
      {"vanish", [] { std::_Exit(0); }},
      {"memcopies", copy_many},
      {"broadcast", broadcast}};
  for (int i = 1; i < argc; ++i) actions.at(argv[i])();
  std::puts("PASS");
}
