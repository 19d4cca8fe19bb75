// Device code that holds no addresses, so that nothing keeps its job from moving.
__device__ int counter = 5;
__constant__ char letters[3] = {'a', 'b', 'c'};

extern "C" __global__ void count() { counter += letters[counter % 3]; }

extern "C" __global__ void store(std::size_t* to, std::size_t value) { *to = value; }

extern "C" __global__ void spin(const volatile char* flag) {
  while (*flag == 0) {
  }
}
