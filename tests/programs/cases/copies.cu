// Every kind of copy and memset, and module variables.
#include <algorithm>
#include <thread>

#include "tests/programs/cases/runtime_cases.h"

constexpr size_t kLarge = (40 << 20) + 13;

CASE(odd_sizes_and_offsets) {
  for (size_t size : {1, 3, 7, 255, 4097, 65535, 65537, (1 << 20) + 1, (4 << 20) - 1, 4 << 20}) {
    const Bytes data = pattern(size, size);
    unsigned char* device = zeroed<unsigned char>(size + 4);
    OK(cudaMemcpy(device + 3, data.data(), size, cudaMemcpyHostToDevice));
    Bytes expected(size + 4);
    std::memcpy(&expected[3], data.data(), size);
    REQUIRE(download(device, size + 4) == expected && download(device + 3, size) == data);
    OK(cudaFree(device));
  }
}

CASE(zero_bytes) {
  int *device = counter(), host = 7;
  void* nothing = &host;
  OK(cudaMemcpy(device, &host, 0, cudaMemcpyHostToDevice));
  OK(cudaMemcpy(&host, device, 0, cudaMemcpyDeviceToHost));
  OK(cudaMemset(device, 1, 0));
  OK(cudaMalloc(&nothing, 0));
  REQUIRE(host == 7 && fetch(device) == 0 && nothing == nullptr);
}

CASE(allocations_are_aligned_and_apart) {
  std::vector<int*> all;
  for (int i = 0; i < 300; ++i) {
    all.push_back(upload(std::vector<int>(1 + i * 37 % 500, i)));
    REQUIRE(reinterpret_cast<size_t>(all[i]) % 256 == 0);
    if (i % 3 == 2) OK(cudaFree(all[i - 1]));
  }
  for (int i = 0; i < 300; ++i)
    if (i % 3 != 1) REQUIRE(download(all[i], 1 + i * 37 % 500) == std::vector<int>(1 + i * 37 % 500, i));
}

CASE(direction_from_the_pointers) {
  const Bytes data = pattern(1001);
  unsigned char *first = zeroed<unsigned char>(1001), *second = zeroed<unsigned char>(1001);
  Bytes back(1001), last(1001);
  OK(cudaMemcpy(first, data.data(), 1001, cudaMemcpyDefault));
  OK(cudaMemcpy(second, first, 1001, cudaMemcpyDefault));
  OK(cudaMemcpy(back.data(), second, 1001, cudaMemcpyDefault));
  OK(cudaMemcpy(last.data(), back.data(), 1001, cudaMemcpyHostToHost));
  REQUIRE(last == data);
}

CASE(bad_copies_fail_at_once_and_are_not_sticky) {
  char* device = zeroed<char>(256);
  Bytes host(8 << 20);
  RETURNS(cudaMemcpy(device, host.data(), host.size(), cudaMemcpyHostToDevice), cudaErrorInvalidValue);
  RETURNS(cudaMemcpy(host.data(), device, host.size(), cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
  RETURNS(cudaMemcpy(nullptr, host.data(), 4, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
  RETURNS(cudaMemset(device, 0, host.size()), cudaErrorInvalidValue);
  RETURNS(cudaMemcpy(device, host.data(), 4, cudaMemcpyKind(99)), cudaErrorInvalidMemcpyDirection);
  RETURNS(cudaMemcpy2D(device, 8, host.data(), 16, 16, 2, cudaMemcpyHostToDevice),
          cudaErrorInvalidPitchValue);
  OK(cudaDeviceSynchronize());
}

CASE(large_pageable) {
  const Bytes data = pattern(kLarge);
  unsigned char *first = upload(data), *second = zeroed<unsigned char>(kLarge);
  OK(cudaMemcpy(second, first, kLarge, cudaMemcpyDeviceToDevice));
  REQUIRE(download(second, kLarge) == data);
}

CASE(large_pageable_keeps_its_place_among_launches) {
  std::vector<int> data(kLarge / 4, 1);
  int *device = zeroed<int>(data.size()), *last = device + data.size() - 1;
  cudaStream_t stream = new_stream();
  append<<<1, 1, 0, stream>>>(last, 9);
  OK(cudaMemcpyAsync(device, data.data(), data.size() * 4, cudaMemcpyHostToDevice, stream));
  data.back() = data.front() = -1;
  append<<<1, 1, 0, stream>>>(last, 2);
  OK(cudaMemcpyAsync(data.data(), device, data.size() * 4, cudaMemcpyDeviceToHost, stream));
  append<<<1, 1, 0, stream>>>(last, 3);
  OK(cudaStreamSynchronize(stream));
  REQUIRE(data.front() == 1 && data.back() == 12 && fetch(last) == 123);
}

CASE(large_pinned) {
  const Bytes data = pattern(kLarge);
  unsigned char *in = pinned<unsigned char>(kLarge), *out = pinned<unsigned char>(kLarge);
  unsigned char* device = zeroed<unsigned char>(kLarge);
  std::memcpy(in, data.data(), kLarge);
  OK(cudaMemcpy(device, in, kLarge, cudaMemcpyHostToDevice));
  OK(cudaMemcpy(out, device, kLarge, cudaMemcpyDeviceToHost));
  REQUIRE(holds(out, data));
}

CASE(large_pinned_async_in_four_streams) {
  const Bytes data = pattern(kLarge);
  unsigned char *in = pinned<unsigned char>(kLarge), *out = pinned<unsigned char>(kLarge);
  unsigned char* device = zeroed<unsigned char>(kLarge);
  std::memcpy(in, data.data(), kLarge);
  for (size_t offset = 0, piece = kLarge / 4 + 1; offset < kLarge; offset += piece) {
    cudaStream_t stream = new_stream();
    const size_t size = std::min(piece, kLarge - offset);
    OK(cudaMemcpyAsync(device + offset, in + offset, size, cudaMemcpyHostToDevice, stream));
    OK(cudaMemcpyAsync(out + offset, device + offset, size, cudaMemcpyDeviceToHost, stream));
  }
  OK(cudaDeviceSynchronize());
  REQUIRE(holds(out, data));
}

CASE(large_copies_from_several_threads) {
  std::vector<std::thread> threads;
  for (unsigned seed = 1; seed <= 4; ++seed)
    threads.emplace_back([seed] {
      const Bytes data = pattern((9 << 20) + seed, seed);
      REQUIRE(download(upload(data), data.size()) == data);
    });
  for (std::thread& thread : threads) thread.join();
}

CASE(batch) {
  int *device = zeroed<int>(3), *host = pinned<int>(3);
  for (int i = 0; i < 3; ++i) host[i] = i + 1;
  void* to[] = {device, device + 1};
  const void* from[] = {host + 2, host};
  size_t sizes[] = {4, 8}, first = 0;
  cudaMemcpyAttributes attributes = {};
  attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  OK(cudaMemcpyBatchAsync(to, from, sizes, 2, &attributes, &first, 1, new_stream()));
  REQUIRE(download(device, 3) == std::vector<int>({3, 1, 2}));
}

// Copies rows as the GPU should, leaving the bytes between them alone.
static void copy_rows(unsigned char* to, size_t to_pitch, const unsigned char* from, size_t from_pitch,
                      size_t width, size_t height) {
  for (size_t y = 0; y < height; ++y) std::memcpy(to + y * to_pitch, from + y * from_pitch, width);
}

static void pitched_round_trip(size_t width, size_t height) {
  unsigned char *first, *second = zeroed<unsigned char>((width + 1) * height);
  size_t pitch;
  OK(cudaMallocPitch(&first, &pitch, width, height));
  REQUIRE(pitch >= width);
  const Bytes data = pattern((width + 5) * height);
  Bytes got((width + 9) * height, 0xee), expected = got;
  OK(cudaMemcpy2D(first, pitch, data.data(), width + 5, width, height, cudaMemcpyHostToDevice));
  OK(cudaMemcpy2D(second, width + 1, first, pitch, width, height, cudaMemcpyDeviceToDevice));
  OK(cudaMemcpy2D(got.data(), width + 9, second, width + 1, width, height, cudaMemcpyDeviceToHost));
  copy_rows(expected.data(), width + 9, data.data(), width + 5, width, height);
  REQUIRE(got == expected);
}

CASE(pitched) { pitched_round_trip(37, 11); }
CASE(pitched_many_rows) { pitched_round_trip(1001, 9000); }
CASE(pitched_long_rows) { pitched_round_trip((5 << 20) + 1, 2); }

CASE(pitched_pinned_async_leaves_the_gaps) {
  const Bytes data = pattern(20 * 6);
  unsigned char *device = upload(data), *host = pinned<unsigned char>(32 * 6), *back = upload(Bytes(20 * 6));
  cudaStream_t stream = new_stream();
  OK(cudaMemcpy2DAsync(host, 32, device, 20, 13, 6, cudaMemcpyDeviceToHost, stream));
  OK(cudaMemcpy2DAsync(back, 20, host, 32, 13, 6, cudaMemcpyHostToDevice, stream));
  host[13] = 0x55;
  OK(cudaStreamSynchronize(stream));
  Bytes on_host(32 * 6), on_device(20 * 6);
  copy_rows(on_host.data(), 32, data.data(), 20, 13, 6);
  copy_rows(on_device.data(), 20, data.data(), 20, 13, 6);
  on_host[13] = 0x55;
  REQUIRE(holds(host, on_host) && download(back, 20 * 6) == on_device);
}

CASE(box_in_three_dimensions) {
  Bytes data = pattern(16 * 8 * 6), got(20 * 7 * 5, 0xee), expected = got;
  cudaPitchedPtr device;
  OK(cudaMalloc3D(&device, make_cudaExtent(30, 9, 7)));
  cudaMemcpy3DParms up = {};
  up.srcPtr = make_cudaPitchedPtr(data.data(), 16, 16, 8);
  up.srcPos = make_cudaPos(1, 2, 3);
  up.dstPtr = device;
  up.dstPos = make_cudaPos(5, 4, 2);
  up.extent = make_cudaExtent(11, 4, 3);
  up.kind = cudaMemcpyHostToDevice;
  OK(cudaMemcpy3D(&up));
  cudaMemcpy3DParms down = up;
  down.srcPtr = device;
  down.srcPos = up.dstPos;
  down.dstPtr = make_cudaPitchedPtr(got.data(), 20, 20, 7);
  down.dstPos = make_cudaPos(2, 1, 1);
  down.kind = cudaMemcpyDeviceToHost;
  OK(cudaMemcpy3DAsync(&down));
  OK(cudaDeviceSynchronize());
  for (int z = 0; z < 3; ++z)
    copy_rows(&expected[((z + 1) * 7 + 1) * 20 + 2], 20, &data[((z + 3) * 8 + 2) * 16 + 1], 16, 11, 4);
  REQUIRE(got == expected);
}

CASE(memset_odd_range_takes_the_low_byte) {
  unsigned char* device = zeroed<unsigned char>(1000);
  OK(cudaMemset(device + 3, 0x1234, 501));
  OK(cudaMemsetAsync(device + 100, 0xff, 1, new_stream()));
  Bytes expected(1000);
  std::fill_n(&expected[3], 501, 0x34);
  expected[100] = 0xff;
  REQUIRE(download(device, 1000) == expected);
}

CASE(memset_pitched) {
  unsigned char* device = zeroed<unsigned char>(64 * 5);
  OK(cudaMemset2D(device + 1, 64, 7, 33, 4));
  OK(cudaMemset2DAsync(device + 40, 64, 8, 3, 5));
  Bytes expected(64 * 5);
  for (int y = 0; y < 4; ++y) std::fill_n(&expected[y * 64 + 1], 33, 7);
  for (int y = 0; y < 5; ++y) std::fill_n(&expected[y * 64 + 40], 3, 8);
  REQUIRE(download(device, 64 * 5) == expected);
}

CASE(memset_box) {
  unsigned char* device = zeroed<unsigned char>(64 * 5 * 4);
  OK(cudaMemset3D(make_cudaPitchedPtr(device, 64, 64, 5), 9, make_cudaExtent(10, 3, 2)));
  Bytes expected(64 * 5 * 4);
  for (int z = 0; z < 2; ++z)
    for (int y = 0; y < 3; ++y) std::fill_n(&expected[(z * 5 + y) * 64], 10, 9);
  REQUIRE(download(device, expected.size()) == expected);
}

CASE(memset_pinned_and_managed) {
  unsigned char *host = pinned<unsigned char>(100), *managed;
  OK(cudaMallocManaged(&managed, 100));
  OK(cudaMemset(host, 3, 99));
  OK(cudaMemsetAsync(managed, 4, 100));
  OK(cudaDeviceSynchronize());
  REQUIRE(holds(host, Bytes(99, 3)) && host[99] == 0 && holds(managed, Bytes(100, 4)));
}

__constant__ int coefficients[4] = {1, 2, 3, 4};
__device__ int table[8];

namespace inner {
static __device__ int hidden = 70;
}

__global__ void fill_table() { table[threadIdx.x] = coefficients[threadIdx.x % 4] + inner::hidden; }
__global__ void write_middle() { table[4] = 99; }

SOLO_CASE(symbol_initial_values) {
  int values[4];
  OK(cudaMemcpyFromSymbol(values, coefficients, sizeof values));
  REQUIRE(values[0] == 1 && values[3] == 4);
  OK(cudaMemcpyFromSymbol(values, table, sizeof values));
  REQUIRE(values[0] == 0 && values[3] == 0);
}

CASE(symbol_offsets_in_stream_order) {
  int* host = pinned<int>(3);
  host[0] = 500;
  cudaStream_t stream = new_stream();
  OK(cudaMemcpyToSymbolAsync(coefficients, host, 4, 8, cudaMemcpyHostToDevice, stream));
  fill_table<<<1, 8, 0, stream>>>();
  OK(cudaMemcpyFromSymbolAsync(host + 1, table, 8, 24, cudaMemcpyDeviceToHost, stream));
  OK(cudaStreamSynchronize(stream));
  REQUIRE(host[1] == 570 && host[2] == 74);
}

CASE(symbol_to_and_from_device_memory) {
  int *source = upload(std::vector<int>{30}), *target = counter();
  OK(cudaMemcpyToSymbol(inner::hidden, source, 4, 0, cudaMemcpyDeviceToDevice));
  fill_table<<<1, 8>>>();
  OK(cudaMemcpyFromSymbol(target, table, 4, 4, cudaMemcpyDeviceToDevice));
  REQUIRE(fetch(target) == 32);
}

CASE(symbol_address_is_device_memory) {
  int* address;
  size_t size;
  OK(cudaGetSymbolAddress(reinterpret_cast<void**>(&address), table));
  OK(cudaGetSymbolSize(&size, table));
  REQUIRE(size == 32 && attributes_of(address).type == cudaMemoryTypeDevice);
  OK(cudaMemset(address, 1, size));
  add<<<1, 8>>>(address, 1);
  write_middle<<<1, 1>>>();
  REQUIRE(fetch(address + 7) == 0x01010102 && fetch(address + 4) == 99);
}

CASE(symbol_errors) {
  static int not_a_symbol;
  int values[9] = {};
  RETURNS(cudaMemcpyToSymbol(table, values, sizeof values), cudaErrorInvalidValue);
  RETURNS(cudaMemcpyFromSymbol(values, table, 4, 32), cudaErrorInvalidValue);
  RETURNS(cudaMemcpyToSymbol(not_a_symbol, values, 4), cudaErrorInvalidSymbol);
  OK(cudaDeviceSynchronize());
}

int main(int argc, char** argv) { return run_cases(argc, argv); }
