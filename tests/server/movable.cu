// Device code that holds no addresses, so that nothing keeps its job from moving.
__device__ int counter = 5;
__constant__ char letters[3] = {'a', 'b', 'c'};

extern "C" __global__ void count() { counter += letters[counter % 3]; }

extern "C" __global__ void store(std::size_t* to, std::size_t value) { *to = value; }

// Gives up after half a minute, so that a test fails rather than hangs.
extern "C" __global__ void spin(const volatile unsigned char* flag, std::size_t* seen) {
  const auto now = [] {
    unsigned long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
  };
  for (const auto start = now(); *flag == 0 && now() - start < 30'000'000'000;) {
  }
  *seen = *flag;
}
