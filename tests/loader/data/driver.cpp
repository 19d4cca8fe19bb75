#include <cuda.h>

#include <cstdio>

int main() {
  int count = 0;
  cuDeviceGetCount(&count);
  std::printf("driver %d\n", count);
}
