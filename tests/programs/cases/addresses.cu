// Variables that start out holding an address. They have a file to themselves, since such a module cannot
// move.
#include "tests/programs/cases/runtime_cases.h"

__device__ int table[8];
__device__ int* table_middle = &table[4];
__global__ void write_through_pointer() { *table_middle = 99; }

SOLO_CASE(pointer_to_a_variable) {
  int values[8];
  write_through_pointer<<<1, 1>>>();
  OK(cudaMemcpyFromSymbol(values, table, sizeof values));
  REQUIRE(values[3] == 0 && values[4] == 99);
}

__device__ int doubled(int x) { return 2 * x; }
__device__ int (*chosen_function)(int) = doubled;
__global__ void apply(int (*function)(int), int* out) { *out = function(21); }

SOLO_CASE(function_pointer_through_the_host) {
  int (*function)(int);
  int* out = counter();
  OK(cudaMemcpyFromSymbol(&function, chosen_function, sizeof function));
  apply<<<1, 1>>>(function, out);
  REQUIRE(fetch(out) == 42);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
