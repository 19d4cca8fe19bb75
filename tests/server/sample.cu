#include <cstdio>

__device__ int counter = 5;
__device__ int* link_to_counter = &counter;  // Differs between servers.
__constant__ char letters[3] = {'a', 'b', 'c'};
static __device__ int private_total;

extern "C" __global__ void bump(int* value) {
  static int calls;
  private_total += ++calls + letters[calls % 3];
  *value += *link_to_counter;
}

extern "C" __global__ void count() { ++counter; }

extern "C" __global__ void store(std::size_t* to, std::size_t value) { *to = value; }

extern "C" __global__ void say(std::size_t number) { printf("said %d\n", static_cast<int>(number)); }

#ifdef WITH_HEAP
extern "C" __global__ void allocate(void** to) { *to = malloc(8); }
#endif
