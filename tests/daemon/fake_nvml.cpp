// Stands in for NVIDIA's management library, on a machine with one GPU. Its load is in the file that
// FAKE_NVML_LOAD names, if any.
#include <cstdlib>
#include <fstream>
#include <string_view>

#pragma GCC visibility push(default)
extern "C" {

// NOLINTBEGIN(readability-identifier-naming)
int nvmlInit_v2() { return 0; }

int nvmlDeviceGetHandleByUUID(const char* uuid, const void** device) {
  *device = "device";
  return std::string_view(uuid) == "GPU-00010203-0405-0607-0809-0a0b0c0d0eff" ? 0 : 6;
}

int nvmlDeviceGetMemoryInfo(const void*, unsigned long long* total_free_used) {
  total_free_used[0] = 1000;
  total_free_used[1] = 600;
  total_free_used[2] = 400;
  return 0;
}

int nvmlDeviceGetUtilizationRates(const void*, unsigned* gpu_memory) {
  gpu_memory[0] = 35;
  gpu_memory[1] = 5;
  const char* file = std::getenv("FAKE_NVML_LOAD");
  return !file || std::ifstream(file) >> gpu_memory[0] ? 0 : 999;
}

struct ProcessSample {
  unsigned pid;
  unsigned long long timestamp;
  unsigned gpu, memory, encoder, decoder;
};

int nvmlDeviceGetProcessUtilization(const void*, ProcessSample* samples, unsigned* count,
                                    unsigned long long seen) {
  if (*count < 3) return 7;
  samples[0] = {70, seen + 1, 30};
  samples[1] = {80, seen + 1, 5};
  samples[2] = {70, seen + 2, 20};
  *count = 3;
  return 0;
}
// NOLINTEND(readability-identifier-naming)
}
#pragma GCC visibility pop
