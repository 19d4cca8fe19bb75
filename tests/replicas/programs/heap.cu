// A job with state in the in-kernel heap, which no checkpoint holds. It is a program of its own
// because the limit applies to every job whose code has the call.
// usage: heap STEPS
#include "tests/replicas/programs/tracked.h"

__global__ void stir_through_the_heap(unsigned* word, unsigned salt) {
  auto* scratch = static_cast<volatile unsigned*>(malloc(sizeof(unsigned)));
  *scratch = stirred(*word, salt);
  *word = *scratch;
  free(const_cast<unsigned*>(scratch));
}

int main(int argc, char** argv) {
  const unsigned steps = argc > 1 ? std::atoi(argv[1]) : 1;
  Tracked state(1000);
  for (unsigned step = 0; step < steps; ++step) {
    stir_through_the_heap<<<1, 1>>>(state.device, step);
    state.expected[0] = stirred(state.expected[0], step);
    state.step(step);
    state.verify();
  }
  std::puts("PASS");
}
