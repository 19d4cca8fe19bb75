// The in-kernel heap. It has a file to itself, since replicas cannot replay a module that uses it.
#include "tests/programs/cases/runtime_cases.h"

__global__ void allocate_on_device(int** slot) {
  *slot = static_cast<int*>(malloc(sizeof(int)));
  **slot = 17;
}
__global__ void release_on_device(int** slot, int* out) {
  *out = **slot;
  free(*slot);
}

SOLO_CASE(device_heap_outlives_a_launch) {
  int **slot = zeroed<int*>(1), *out = counter();
  allocate_on_device<<<1, 1>>>(slot);
  release_on_device<<<1, 1>>>(slot, out);
  REQUIRE(fetch(out) == 17);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
