// Separate compilation (-rdc=true): device code and variables that live in separate_part.cu.
#include "tests/programs/cases/runtime_cases.h"

extern __device__ int scale;
__device__ int scaled(int value);
__global__ void double_scale();

__global__ void call_other_file(int* out) { *out = scaled(7); }

CASE(call_into_another_file) {
  int* out = counter();
  call_other_file<<<1, 1>>>(out);
  REQUIRE(fetch(out) == 21);
}

CASE(files_share_one_variable) {
  int *out = counter(), five = 5;
  OK(cudaMemcpyToSymbol(scale, &five, sizeof five));
  double_scale<<<1, 1>>>();
  call_other_file<<<1, 1>>>(out);
  REQUIRE(fetch(out) == 70);
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
