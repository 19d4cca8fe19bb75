// What the example workloads share. They are ordinary CUDA programs and know nothing of DS-CUDA.
// Each exits with 0 when the GPU agrees with the CPU, 1 when it does not or a CUDA call fails, and
// 2 for bad arguments.
#pragma once

#include <cuda_runtime.h>

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <vector>

#define CUDA_CHECK(call) dscuda::check_cuda((call), #call)

namespace dscuda {

inline void check_cuda(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "FAIL %s: %s (%s)\n", call, cudaGetErrorString(status), cudaGetErrorName(status));
  std::exit(1);
}

struct SizeArgument {
  const char* name;
  const char* meaning;
  int* value;  // Holds the default.
  int least;
  int most;
};

inline void print_usage(std::FILE* to, const char* program, std::initializer_list<SizeArgument> sizes) {
  std::fprintf(to, "usage: %s", program);
  for (const SizeArgument& size : sizes) std::fprintf(to, " [%s]", size.name);
  std::fputc('\n', to);
  for (const SizeArgument& size : sizes)
    std::fprintf(to, "  %-9s %s (%d to %d, default %d)\n", size.name, size.meaning, size.least, size.most,
                 *size.value);
}

inline void parse_sizes(int argc, char** argv, std::initializer_list<SizeArgument> sizes) {
  if (argc > 1 && (std::strcmp(argv[1], "--help") == 0 || std::strcmp(argv[1], "-h") == 0)) {
    print_usage(stdout, argv[0], sizes);
    std::exit(0);
  }
  if (argc - 1 > static_cast<int>(sizes.size())) {
    std::fprintf(stderr, "%s: too many arguments.\n", argv[0]);
    print_usage(stderr, argv[0], sizes);
    std::exit(2);
  }
  for (int i = 1; i < argc; ++i) {
    const SizeArgument& size = sizes.begin()[i - 1];
    const char* end = argv[i] + std::strlen(argv[i]);
    const auto parsed = std::from_chars(argv[i], end, *size.value);
    if (parsed.ec == std::errc() && parsed.ptr == end && *size.value >= size.least &&
        *size.value <= size.most)
      continue;
    std::fprintf(stderr, "%s: %s must be a whole number from %d to %d, not '%s'. Try: %s --help\n", argv[0],
                 size.name, size.least, size.most, argv[i], argv[0]);
    std::exit(2);
  }
}

constexpr unsigned blocks_for(int items, int per_block) { return (items + per_block - 1) / per_block; }

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(std::size_t count) : count_(count) { CUDA_CHECK(cudaMalloc(&data_, bytes())); }
  explicit DeviceArray(const std::vector<T>& from) : DeviceArray(from.size()) {
    CUDA_CHECK(cudaMemcpy(data_, from.data(), bytes(), cudaMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data_); }

  T* data() const { return data_; }

  void read_into(std::vector<T>& into) const {
    into.resize(count_);
    CUDA_CHECK(cudaMemcpy(into.data(), data_, bytes(), cudaMemcpyDeviceToHost));
  }

  std::vector<T> read() const {
    std::vector<T> values;
    read_into(values);
    return values;
  }

 private:
  std::size_t bytes() const { return count_ * sizeof(T); }

  T* data_ = nullptr;
  std::size_t count_;
};

}  // namespace dscuda
