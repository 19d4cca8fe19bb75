// Drives the emulator as the server does, through the driver table.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "server/backend/driver.h"

#define EXPECT_OK(call) EXPECT_EQ(call, CUDA_SUCCESS)

namespace dscuda::server::emulated {

const Driver& driver();

// Zeroed device memory, which the host can read in place.
template <class T>
class Buffer {
 public:
  explicit Buffer(std::size_t count) : count_(count) {
    EXPECT_OK(driver().cuMemAlloc(&address_, count * sizeof(T)));
  }
  explicit Buffer(const std::vector<T>& values) : Buffer(values.size()) {
    std::copy(values.begin(), values.end(), data());
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { EXPECT_OK(driver().cuMemFree(address_)); }

  CUdeviceptr address() const { return address_; }
  T* data() const { return reinterpret_cast<T*>(address_); }
  T& operator[](std::size_t index) const { return data()[index]; }
  std::vector<T> values() const { return {data(), data() + count_}; }

 private:
  CUdeviceptr address_ = 0;
  std::size_t count_;
};

struct Shape {
  unsigned blocks = 1;
  unsigned threads = 1;
  unsigned shared_bytes = 0;
  bool cooperative = false;
  CUstream stream = nullptr;
};

class Program {
 public:
  explicit Program(const std::string& image);
  Program(const Program&) = delete;
  ~Program();

  CUmodule module() const { return module_; }
  CUfunction function(const char* name) const;

  template <class... Arguments>
  CUresult launch(const char* name, const Shape& shape, Arguments... arguments) const {
    void* pointers[] = {&arguments..., nullptr};
    return launch_with(name, shape, pointers);
  }

  // Launches and waits.
  template <class... Arguments>
  CUresult run(const char* name, const Shape& shape, Arguments... arguments) const {
    const CUresult status = launch(name, shape, arguments...);
    return status == CUDA_SUCCESS ? driver().cuCtxSynchronize() : status;
  }

 private:
  CUresult launch_with(const char* name, const Shape& shape, void** arguments) const;

  CUmodule module_ = nullptr;
};

// One of the fat binaries that the build puts beside the tests.
std::string fat_binary(const std::string& name);

extern const std::string kPtxHeader;

// A kernel "k" around `body`, which has %out (its one argument), %t (the thread's index), and
// registers %p0-3, %h0-3, %r0-3 and %d0-3 of 1, 16, 32 and 64 bits.
std::string ptx_kernel(const std::string& body, const std::string& declarations = {});

}  // namespace dscuda::server::emulated
