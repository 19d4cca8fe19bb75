// Each macro adds one way in which code can keep an address. With none, it is an ordinary program.
#include <cassert>
#include <cstdio>
#include <new>

__device__ int counter = 5;
__managed__ int shared_total;
__constant__ float weights[4] = {1, 2, 3, 4};

__device__ __attribute__((noinline)) int twice(int x) { return 2 * x + counter; }
__device__ __attribute__((noinline)) int thrice(int x) { return 3 * x + counter; }

extern "C" __global__ void ordinary(double* values, int** place, int n) {
  assert(n > 0);
  printf("%s %d\n", n > 1 ? "many" : "one", twice(n) + thrice(n));
  values[0] = sin(values[1]) + pow(values[2], values[3]) + sinf(weights[n]) / values[4];
  *place = &counter;
  switch (n) {
    case 1:
      shared_total = twice(n);
      break;
    case 2:
      values[5] = 1;
      break;
    case 3:
      values[7] *= 2;
      break;
    case 4:
      counter += thrice(n);
      break;
    case 5:
      values[9] += 3;
      break;
    case 6:
      values[11] -= 4;
      break;
    case 7:
      values[13] /= 5;
      break;
    default:
      break;
  }
}

#if defined(POINTER)
__device__ int* link_to_counter = &counter;
extern "C" __global__ void use(int* out) { *out = *link_to_counter; }
#elif defined(TABLE)
__constant__ int (*operations[2])(int) = {twice, thrice};
extern "C" __global__ void use(int* out) { *out = operations[*out](1); }
#elif defined(VIRTUAL)
struct Shape {
  __device__ virtual int area() { return counter; }
};
extern "C" __global__ void make(Shape* shape) { new (shape) Shape; }
extern "C" __global__ void use(Shape* shape, int* out) { *out = shape->area(); }
#elif defined(STORED)
extern "C" __global__ void choose(int (**operation)(int)) { *operation = twice; }
extern "C" __global__ void use(int (**operation)(int), int* out) { *out = (*operation)(1); }
#endif
